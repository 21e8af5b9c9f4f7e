"""Helpers for a server's child processes: to follow their parent, and to be killed as a group."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

from nearkin.machine import collect_rarely

SPAWN = multiprocessing.get_context("spawn")  # a fork hangs once OpenMP has run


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


def lead_group() -> None:
    """Make this process and all that it starts one group, for `kill_group`."""
    if os.name == "posix":
        os.setpgid(0, 0)


def kill_group(leader: int) -> None:
    """Kill whatever is left of a process that called `lead_group`, and of its descendants."""
    if os.name == "posix":
        with suppress(ProcessLookupError, PermissionError):  # all have ended already
            os.killpg(leader, signal.SIGKILL)
