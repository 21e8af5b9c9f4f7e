"""A program that runs jobs on the store that it is given, and makes each meet a mishap.

It reads lines of `kill N`, `full N` or `limit N`, and answers each with how the job ended. The
first two strike at the job's Nth change to the store; the last lets no file grow past N bytes.
Each job is a fork, which saves a second of imports.
"""

import errno
import itertools
import os
import resource
import signal
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from logs import planted
from methods import Svd
from nearkin import StoreError
from nearkin.jobs.job import Job, run_job
from nearkin.plugin.registry import Registry
from nearkin.store.store import Store
from nearkin.training.recipe import Recipe

JOB = Job(planted(40, 30, events=8), recipe=Recipe(Svd(), threads=1), force=True, keep=1)
ENDINGS = {0: "done", 1: "refused", -signal.SIGKILL: "killed"}


@contextmanager
def no_room(size=1000):
    """As on a full disk: in this process, no file can be written past so many bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with patch("sys.dont_write_bytecode", new=True):  # or Python would keep a cut-off .pyc
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def strike_at(step, mishap):
    changes = itertools.count(1)

    def watch(event, details):
        writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        takes_space = writes or event in ("os.mkdir", "os.rename")
        if mishap == "kill" and (takes_space or event == "os.rmdir") and next(changes) == step:
            os.kill(os.getpid(), signal.SIGKILL)
        if mishap == "full" and takes_space and next(changes) >= step:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sys.addaudithook(watch)


def run(stored, registry, mishap, number):
    if mishap == "limit":
        resource.setrlimit(resource.RLIMIT_FSIZE, (number, number))
    else:
        strike_at(number, mishap)
    status = 2
    try:
        run_job(JOB, stored, registry)
        status = 0
    except StoreError:
        status = 1
    finally:
        os._exit(status)


if __name__ == "__main__":
    stored = Store(Path(sys.argv[1])).model()
    registry = Registry()
    run_job(JOB, stored, registry)
    for line in sys.stdin:
        mishap, number = line.split()
        if (child := os.fork()) == 0:
            run(stored, registry, mishap, int(number))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        print(ENDINGS.get(status, "crashed"), flush=True)
