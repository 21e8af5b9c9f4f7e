"""Lets any one of several workers report the counts of all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from nearkin.scratch import scratch_folder

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


@contextmanager
def shared_metrics() -> Iterator[None]:
    """Processes started inside the block count in mapped files, which outlast a dead worker."""
    with scratch_folder() as folder:
        os.environ[FOLDER_VARIABLE] = str(folder)  # prometheus_client reads it as it is imported
        try:
            yield
        finally:
            del os.environ[FOLDER_VARIABLE]


def forget_worker(pid: int | None) -> None:
    """Its counts stay, but it is no longer behind."""
    from prometheus_client.multiprocess import mark_process_dead

    mark_process_dead(pid)  # type: ignore[no-untyped-call]
