"""The code of a training job's child process. `process.py` is the server's side of it.

Training runs apart so that the server imports no training method, and keeps its latency.
"""

import os
import time
from multiprocessing.connection import Connection

from nearkin.errors import refusing_exit
from nearkin.jobs.compile_notice import announcing_compiles
from nearkin.jobs.job import run_job
from nearkin.jobs.job_spec import Job
from nearkin.plugin.registry import Registry
from nearkin.processes import follow_parent
from nearkin.scratch import clear_own
from nearkin.store.listing import list_versions
from nearkin.store.store import StoredModel
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.logs import start_logging
from nearkin_server.processes import kill_group, lead_group
from nearkin_server.statuses import status_of
from nearkin_server.training.descriptions import plugins_message, version_message
from nearkin_server.training.records import failure
from nearkin_server.training.remedies import in_fields

_NICENESS = 15  # so that requests get the CPU first
_SECONDS_BETWEEN_REPORTS = 0.1


def train(job: Job, stored: StoredModel, parent: Connection) -> None:
    """Run a job, and send its progress and then its outcome to `parent` as partial `Job`s."""
    start_logging()
    lead_group()
    follow_parent(_abandon)
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    reporter = _Reporter(parent)
    try:
        with refusing_exit(), announcing_compiles(reporter):
            registry = Registry(job.plugins)
            outcome = run_job(job, stored, registry, reporter, on_stored=reporter.stored)
        listed = next(one for one in list_versions(stored) if one.version == outcome.version)
        ending = pb.Job(
            state=pb.Job.STATE_SUCCEEDED,
            version=version_message(listed),
            promoted=outcome.promoted,
            reasons=map(in_fields, outcome.reasons),
            skipped=outcome.skipped,
        )
    except Exception as error:
        code, message = status_of(error)
        notes = getattr(error, "__notes__", ())
        # Core notes which plugin raised an error, and the caller may know that much.
        culprits = [note for note in notes if note.startswith("Raised by the ")]
        ending = failure(code, in_fields(" ".join([message, *culprits])))
    parent.send_bytes(ending.SerializeToString())


def _abandon() -> None:
    """Remove this job's scratch files and kill its processes, since the server has died."""
    clear_own()
    kill_group(os.getpid())
    os._exit(1)


def list_plugins() -> bytes:
    return plugins_message(Registry()).SerializeToString()


class _Reporter:
    """A progress callback that sends to the parent: each new stage at once, the rest throttled."""

    def __init__(self, parent: Connection) -> None:
        self._parent = parent
        self._stage = ""
        self._next = 0.0

    def __call__(self, stage: str, done: int = 0, total: int = 0, /, **figures: float) -> None:
        if stage != self._stage or time.monotonic() > self._next:
            self._stage = stage
            self._next = time.monotonic() + _SECONDS_BETWEEN_REPORTS
            progress = pb.Progress(
                stage=str(stage),
                done=_whole(done),
                total=_whole(total),
                figures={name: float(value) for name, value in figures.items()},
            )
            self._parent.send_bytes(pb.Job(progress=progress).SerializeToString())

    def stored(self, version: int) -> None:
        self._parent.send_bytes(pb.Job(version=pb.Version(number=version)).SerializeToString())


def _whole(count: float) -> int:
    """Round a count for the message's integer field. A plugin may give a fraction or infinity."""
    return round(count) if 0 <= count < 2**62 else 0
