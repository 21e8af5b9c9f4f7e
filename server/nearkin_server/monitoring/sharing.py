"""Shares metrics and notes between a server's workers, so that any worker can report for all."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nearkin.files import replace_text
from nearkin.scratch import scratch_folder

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


@contextmanager
def shared_metrics() -> Iterator[None]:
    """Turn on Prometheus's multiprocess mode for the processes started inside the block.

    They count in memory-mapped files, so a worker's counts survive its death.
    """
    with scratch_folder() as folder:
        os.environ[FOLDER_VARIABLE] = str(folder)  # prometheus_client reads it as it is imported
        try:
            yield
        finally:
            del os.environ[FOLDER_VARIABLE]


class SharedNotes:
    """A JSON object that all the workers of a server can read."""

    def __init__(self, name: str) -> None:
        folder = os.environ.get(FOLDER_VARIABLE)
        self._file = Path(folder, f"{name}.json") if folder else None
        self._text = "{}"  # used in place of the file if there is only one worker

    def read(self) -> dict[str, Any]:
        if self._file is not None and self._file.exists():
            return dict(json.loads(self._file.read_text()))
        return dict(json.loads(self._text))

    @contextmanager
    def editing(self) -> Iterator[dict[str, Any] | None]:
        """Yield the object, and store it afterwards. Yields None while another worker edits it."""
        if self._file is None:
            notes = self.read()
            yield notes
            self._text = json.dumps(notes)
            return
        try:
            held = FileLock(self._file.with_suffix(".lock")).acquire(blocking=False)
        except Timeout:
            yield None
            return
        with held:
            notes = self.read()
            yield notes
            replace_text(self._file, json.dumps(notes))


def forget_worker(pid: int | None) -> None:
    """Drop a dead worker's live gauges, so that it no longer counts as behind. Counters stay."""
    from prometheus_client.multiprocess import mark_process_dead

    mark_process_dead(pid)  # type: ignore[no-untyped-call]
