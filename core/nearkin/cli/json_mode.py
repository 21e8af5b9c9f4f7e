"""Makes `--json` print one JSON document to stdout, even if a plugin prints or a command fails.

A script can then always parse the output. `app.main` runs the command inside `json_only`, which
sends all other output to stderr, and turns a failure into a JSON error.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar

from nearkin.errors import NearkinError

_STDOUT = 1
_STDERR = 2
_results: ContextVar[list[str]] = ContextVar("results")


def print_result(document: str) -> None:
    """Print a command's JSON result. Inside `json_only`, it is held until the command ends."""
    results = _results.get(None)
    if results is None:
        print(document)
    else:
        results.append(document)


@contextmanager
def json_only() -> Iterator[None]:
    """Send all output but the result to stderr. A failure with no result gives `{"error": ...}`."""
    results: list[str] = []
    token = _results.set(results)
    try:
        with _stdout_to_stderr():
            yield
    except BaseException as error:
        has_failed = not isinstance(error, SystemExit) or error.code
        is_first_rank = os.environ.get("RANK", "0") == "0"  # torchrun's ranks share their stdout
        if has_failed and is_first_rank and not results:
            results.append(json.dumps({"error": _described(error)}, indent=2))
        raise
    finally:
        _results.reset(token)
        for document in results:
            print(document)


def _described(error: BaseException) -> str:
    if isinstance(error, SystemExit):  # how typer ends after a wrong flag, or Ctrl-C
        cause = error.__context__
        explain = getattr(cause, "format_message", None)
        return explain() if explain else f"The command ended with status {error.code}."
    if isinstance(error, NearkinError | OSError):
        return str(error)
    return " ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Redirect the file descriptor too, for a plugin's compiled libraries and child processes."""
    python_stdout = sys.stdout
    python_stdout.flush()
    saved = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        python_stdout.flush()
        _flush_c_streams()
        os.dup2(saved, _STDOUT)
        os.close(saved)


def _flush_c_streams() -> None:
    if os.name == "posix":
        import ctypes

        ctypes.CDLL(None).fflush(None)
