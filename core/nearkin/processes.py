"""Ties a child process to its parent, so that none is left running when the parent is killed."""

import multiprocessing
import signal
import threading
from collections.abc import Callable

from nearkin.machine import collect_rarely


def follow_parent(when_orphaned: Callable[[], object]) -> None:
    """Set up a child process: leave Ctrl-C to the parent, and call back if the parent dies."""
    collect_rarely()
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        parent = multiprocessing.parent_process()
        if parent is not None:
            parent.join()
            when_orphaned()

    threading.Thread(target=watch, daemon=True).start()
