import pytest

from command_runner import runner
from logs import planted, write_csv


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command beside `log.csv`. It gives stdout, or stderr where a failure is expected."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NEARKIN_STORE", raising=False)
    write_csv(planted(), tmp_path / "log.csv")
    return runner(capsys)
