import pytest

from logs import planted, write_csv
from nearkin.cli.app import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command beside `log.csv`. It gives stdout, or stderr where a failure is expected."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NEARKIN_STORE", raising=False)
    write_csv(planted(), tmp_path / "log.csv")

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        return err if status else out

    return run
