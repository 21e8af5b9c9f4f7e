"""What every process of a server does as it starts."""

import multiprocessing
import signal
import threading
from collections.abc import Callable

from nearkin.machine import collect_rarely

SPAWN = multiprocessing.get_context("spawn")  # a fork hangs once OpenMP has run


def follow_parent(when_orphaned: Callable[[], object]) -> None:
    """Leave Ctrl-C to the parent, and notice if it is killed."""
    collect_rarely()
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if (parent := multiprocessing.parent_process()) is not None:
            parent.join()
            when_orphaned()

    threading.Thread(target=watch, daemon=True).start()
