"""What runs in a child process, so that the server loads no method and keeps its latency."""

import os
import time
from multiprocessing.connection import Connection

from nearkin.jobs.job import Job, run_job
from nearkin.plugin.registry import Registry
from nearkin.store.listing import list_versions
from nearkin.store.store import StoredModel
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.logs import start_logging
from nearkin_server.processes import follow_parent
from nearkin_server.statuses import status_of
from nearkin_server.training.descriptions import plugins_message, version_message
from nearkin_server.training.records import failure
from nearkin_server.training.wording import in_fields

_NICENESS = 15
_SECONDS_BETWEEN_REPORTS = 0.1


def train(job: Job, stored: StoredModel, parent: Connection) -> None:
    """Run a job, sending the parts of its state that change."""
    start_logging()
    follow_parent(lambda: os._exit(1))
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    reporter = _Reporter(parent)
    try:
        outcome = run_job(job, stored, Registry(job.plugins), reporter, on_stored=reporter.stored)
        listed = next(v for v in list_versions(stored) if v.version == outcome.version)
        ending = pb.Job(
            state=pb.Job.STATE_SUCCEEDED,
            version=version_message(listed),
            promoted=outcome.promoted,
            reasons=map(in_fields, outcome.reasons),
            skipped=outcome.skipped,
        )
    except Exception as error:
        code, message = status_of(error)
        ending = failure(code, in_fields(message))
    parent.send_bytes(ending.SerializeToString())


def list_plugins() -> bytes:
    return plugins_message(Registry()).SerializeToString()


class _Reporter:
    def __init__(self, parent: Connection) -> None:
        self._parent, self._stage, self._next = parent, "", 0.0

    def __call__(self, stage: str, done: int = 0, total: int = 0, /, **figures: float) -> None:
        if stage != self._stage or time.monotonic() > self._next:
            self._stage, self._next = stage, time.monotonic() + _SECONDS_BETWEEN_REPORTS
            progress = pb.Progress(stage=stage, done=done, total=total, figures=figures)
            self._parent.send_bytes(pb.Job(progress=progress).SerializeToString())

    def stored(self, version: int) -> None:
        self._parent.send_bytes(pb.Job(version=pb.Version(number=version)).SerializeToString())
