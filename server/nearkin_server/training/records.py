"""The state of each job, in the store, where every worker and replica finds it."""

import re
import time
from pathlib import Path

import grpc
from google.protobuf import json_format

from nearkin.errors import NotFoundError, StoreError
from nearkin.files import replace_text
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.training.data_files import KEPT_DAYS, clear_old

OUTCOMES = "promoted", "refused", "unchanged", "failed", "cancelled"
_ID = re.compile(r"[0-9a-f]{32}")
_SECONDS_OF_SILENCE = 30  # the worker that runs a job rewrites its record every second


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
    def __init__(self, store: Path) -> None:
        self._folder = store / ".jobs"

    def write(self, job: pb.Job) -> None:
        path = self._path(job.id)
        try:
            if not path.exists():
                self._folder.mkdir(parents=True, exist_ok=True)
                clear_old(self._folder)
            replace_text(path, json_format.MessageToJson(job))
        except OSError as error:
            raise StoreError(f"Cannot write to {self._folder}: {error.strerror}.") from error

    def read(self, id: str) -> pb.Job:
        path = self._path(id)
        try:
            job = json_format.Parse(path.read_bytes(), pb.Job(), ignore_unknown_fields=True)
            silence = time.time() - path.stat().st_mtime
        except (FileNotFoundError, json_format.ParseError):
            raise _unknown(id) from None
        if not has_ended(job) and silence > _SECONDS_OF_SILENCE:
            job.MergeFrom(failure(grpc.StatusCode.ABORTED, "Its server was killed. Train again."))
        return job

    def all(self) -> list[pb.Job]:
        """Newest first."""
        jobs = []
        for path in self._folder.glob("*.json"):
            try:
                jobs.append(self.read(path.stem))
            except NotFoundError:
                continue
        return sorted(jobs, key=lambda job: job.created.ToNanoseconds(), reverse=True)

    def ask_to_cancel(self, id: str) -> None:
        if not has_ended(self.read(id)):
            self._path(id).with_suffix(".cancel").touch()

    def is_asked_to_cancel(self, id: str) -> bool:
        return self._path(id).with_suffix(".cancel").exists()

    def _path(self, id: str) -> Path:
        if not _ID.fullmatch(id):
            raise _unknown(id)
        return self._folder / f"{id}.json"


def _unknown(id: str) -> NotFoundError:
    return NotFoundError(f"There is no job {id[:80]!r}. Jobs are kept for {KEPT_DAYS} days.")
