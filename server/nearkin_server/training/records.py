"""Keeps each training job's state as a JSON file in the store, beside the models.

So any worker process, and any other server on that store, can show a job or ask to cancel it. The
worker that runs a job rewrites its record as a heartbeat, and looks for a file that asks to cancel.
"""

import math
import re
import time
from contextlib import suppress
from pathlib import Path

import grpc
from google.protobuf import json_format

from nearkin.data.weighting import DAY
from nearkin.errors import NotFoundError, UnavailableError
from nearkin.store.storage import JOB_RECORDS
from nearkin.store.store import Store
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.training.data_files import KEPT_DAYS

OUTCOMES = "promoted", "refused", "unchanged", "failed", "cancelled"
_ID = re.compile(r"[0-9a-f]{32}")
# The worker that runs a job rewrites its record every second. If it stops doing so:
_SECONDS_UNTIL_MISSED = 5  # the console says that the job is silent
_SECONDS_UNTIL_DEAD = 30  # the job counts as failed


def has_ended(job: pb.Job) -> bool:
    return job.state not in (pb.Job.STATE_QUEUED, pb.Job.STATE_RUNNING)


def outcome_of(job: pb.Job) -> str:
    """One of `OUTCOMES`, for a job that has ended."""
    if job.state != pb.Job.STATE_SUCCEEDED:
        return "cancelled" if job.state == pb.Job.STATE_CANCELLED else "failed"
    if not job.promoted:
        return "refused"
    return "unchanged" if job.skipped else "promoted"


def failure(code: grpc.StatusCode, message: str) -> pb.Job:
    """The part of a job's state that says how it failed."""
    return pb.Job(state=pb.Job.STATE_FAILED, error=message, error_code=code.value[0])


class JobRecords:
    def __init__(self, store: str | Path) -> None:
        self._storage = Store(store).storage
        self._succeeded: dict[str, pb.Job] = {}  # a cache by id: these records no longer change

    def add(self, job: pb.Job) -> None:
        self._storage.clear_older(JOB_RECORDS, KEPT_DAYS * DAY)
        self.write(job)

    def write(self, job: pb.Job) -> None:
        self._storage.write(_key(job.id), json_format.MessageToJson(job).encode())

    def read(self, id: str) -> pb.Job:
        return self._read(id, self._storage.times(JOB_RECORDS))

    def all(self) -> list[pb.Job]:
        """The records of all jobs, newest first."""
        jobs = {}
        times = self._storage.times(JOB_RECORDS)
        for id in _by_job(times):
            with suppress(NotFoundError):
                jobs[id] = self._succeeded.get(id) or self._read(id, times)
        self._succeeded = {
            id: job for id, job in jobs.items() if job.state == pb.Job.STATE_SUCCEEDED
        }
        return sorted(jobs.values(), key=lambda job: job.created.ToNanoseconds(), reverse=True)

    def silent(self) -> set[str]:
        """The ids of jobs whose record has not been rewritten lately: ended, or orphaned."""
        times = self._storage.times(JOB_RECORDS)
        since = time.time() - _SECONDS_UNTIL_MISSED
        return {id for id, written in _by_job(times).items() if written < since}

    def ask_to_cancel(self, id: str) -> None:
        if not has_ended(self.read(id)):
            self._storage.write(_key(id, "cancel"), b"")

    def is_asked_to_cancel(self, id: str) -> bool:
        with suppress(UnavailableError):  # an outage does not end a job
            return self._storage.read(_key(id, "cancel")) is not None
        return False

    def _read(self, id: str, times: dict[str, float]) -> pb.Job:
        """Read a record. An unfinished job whose record has long gone stale is shown as failed."""
        key = _key(id)
        content = self._storage.read(key)
        try:
            job = json_format.Parse(content or b"", pb.Job(), ignore_unknown_fields=True)
        except json_format.ParseError:
            raise _unknown(id) from None
        silent_for = time.time() - times.get(key, math.inf)
        if not has_ended(job) and silent_for > _SECONDS_UNTIL_DEAD:
            job.MergeFrom(failure(grpc.StatusCode.ABORTED, "Its server was killed. Train again."))
        return job


def _by_job(times: dict[str, float]) -> dict[str, float]:
    """When each job's record was written, by the job's id. The folder has other files too."""
    return {Path(key).stem: written for key, written in times.items() if key.endswith(".json")}


def _key(id: str, kind: str = "json") -> str:
    if not _ID.fullmatch(id):
        raise _unknown(id)
    return f"{JOB_RECORDS}/{id}.{kind}"


def _unknown(id: str) -> NotFoundError:
    return NotFoundError(f"There is no job {id[:80]!r}. Jobs are kept for {KEPT_DAYS} days.")
