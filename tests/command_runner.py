"""Runs nearkin's commands inside the test's own process."""

import pytest

from nearkin.cli.app import main


def runner(capsys):
    """Its function gives stdout, or stderr where a failure is expected."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert ended.value.code == status, err
        return err if status else out

    return run
