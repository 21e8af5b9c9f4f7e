"""Helpers for a server's child processes: to be started, and to be killed as a group."""

import multiprocessing
import os
import signal
from contextlib import suppress

SPAWN = multiprocessing.get_context("spawn")  # a fork hangs if it runs OpenMP on several threads


def lead_group() -> None:
    """Make this process and all that it starts one group, for `kill_group`."""
    if os.name == "posix":
        os.setpgid(0, 0)


def kill_group(leader: int) -> None:
    """Kill whatever is left of a process that called `lead_group`, and of its descendants."""
    if os.name == "posix":
        with suppress(ProcessLookupError, PermissionError):  # all have ended already
            os.killpg(leader, signal.SIGKILL)
