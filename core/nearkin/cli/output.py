"""How commands print: results to stdout, and progress and warnings to stderr.

Text from users is never interpreted as markup.
"""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nearkin.cli.json_mode import print_result

if TYPE_CHECKING:
    from nearkin.plugin.run import Progress

_SECONDS_BETWEEN_LINES = 10  # for progress within one stage, where stderr is no terminal


def print_json(result: object) -> None:
    """Print a result as JSON. NaN and infinity, which JSON lacks, become null."""
    finite = json.loads(json.dumps(result), parse_constant=lambda name: None)
    print_result(json.dumps(finite, indent=2))


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


def warn(messages: Iterable[str]) -> None:
    for message in dict.fromkeys(messages):
        note(f"Warning: {message}")


def printable(text: str) -> str:
    """Escape control characters, which could drive the terminal. Newlines stay."""
    return "".join(
        char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text
    )


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Aligned columns that are never cut or wrapped, so that ids can be copied."""
    from rich.cells import cell_len, set_cell_size

    lines = [list(map(_as_cell, row)) for row in (header, *rows) if row]
    # `cell_len` is the width on a terminal, where a Chinese character takes two columns.
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = map(set_cell_size, line, widths)
        print(indent + "  ".join(padded).rstrip())


def _as_cell(value: object) -> str:
    return printable(str(value)).replace("\n", " ")


@contextmanager
def shown_progress() -> Iterator["Progress"]:
    """A live bar on a terminal; elsewhere a line for each stage, and now and then within one."""
    if not sys.stderr.isatty():
        yield _ProgressLines()
        return
    from rich import progress as rich
    from rich.console import Console

    text = rich.TextColumn("{task.description}", markup=False)
    columns = rich.SpinnerColumn(), text, rich.BarColumn(), rich.TimeElapsedColumn()
    with rich.Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        task = bars.add_task("", total=None)

        def show(stage: str, done: int = 0, total: int = 0, /, **figures: float) -> None:
            description = _describe(stage, done, total, figures)
            bars.update(task, description=description, completed=done, total=total + 1)

        yield show


class _ProgressLines:
    """Prints progress to a file or a pipe: at each new stage, and now and then within one."""

    def __init__(self) -> None:
        self._stage = ""
        self._printed = 0.0

    def __call__(self, stage: str, done: int = 0, total: int = 0, /, **figures: float) -> None:
        if stage != self._stage or time.monotonic() - self._printed > _SECONDS_BETWEEN_LINES:
            self._stage = stage
            self._printed = time.monotonic()
            note(_describe(stage, done, total, figures))


def _describe(stage: str, done: int, total: int, figures: dict[str, float]) -> str:
    count = [f"{done}/{total}"] if total else []
    return "  ".join([stage, *count, *(f"{name} {value:.4g}" for name, value in figures.items())])
