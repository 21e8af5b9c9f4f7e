"""The server's side of a training job's child process: starts it, follows it and stops it.

`child.py` is the code that runs in the process, and reports its progress through a pipe.
"""

import asyncio
import time

from grpc import StatusCode

from nearkin.jobs.job_spec import Job
from nearkin.scratch import clear_abandoned
from nearkin.store.store import StoredModel
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.processes import SPAWN, kill_group
from nearkin_server.training import child
from nearkin_server.training.records import failure

_SECONDS_BETWEEN_POLLS = 0.1
_SECONDS_TO_EXIT = 5  # after it has reported its ending; then it is killed


class JobProcess:
    """Runs a training job in a child process, and copies its reports into the job's state."""

    def __init__(self, job: Job, stored: StoredModel, state: pb.Job) -> None:
        self._state = state
        self._ending: pb.Job | None = None
        self._receiver, self._sender = SPAWN.Pipe(duplex=False)
        self._process = SPAWN.Process(target=child.train, args=(job, stored, self._sender))

    async def run(self, time_limit: float) -> pb.Job:
        """Run the job, and return its outcome. None of its processes or scratch files remains."""
        with self._sender:
            self._process.start()
        try:
            in_time = await self._follow(time_limit)
        finally:
            await asyncio.to_thread(self._stop)
            self._take_reports()
            self._receiver.close()
        if self._ending is not None:
            return self._ending
        if not in_time:
            return failure(
                StatusCode.DEADLINE_EXCEEDED,
                f"It was stopped at its time limit of {time_limit:,.0f} seconds. If it needs "
                "longer, start the server with a higher --job-time-limit.",
            )
        return failure(
            StatusCode.INTERNAL,
            f"Its process ended with status {self._process.exitcode}. If that is -9, the machine "
            "may have run out of memory.",
        )

    async def _follow(self, time_limit: float) -> bool:
        """Take the child's reports until it exits, and return whether it exited in time.

        The pipe cannot signal the exit: it stays open for as long as a plugin's own children hold
        it.
        """
        deadline = time.monotonic() + time_limit
        while self._process.is_alive():
            self._take_reports()
            if self._ending is not None:
                deadline = min(deadline, time.monotonic() + _SECONDS_TO_EXIT)
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(_SECONDS_BETWEEN_POLLS)
        return True

    def _stop(self) -> None:
        """Kill the job's processes and clear their files. The store is safe against any kill."""
        self._process.kill()
        assert self._process.pid is not None
        kill_group(self._process.pid)
        self._process.join()
        clear_abandoned()

    def _take_reports(self) -> None:
        """Read the child's reports. Each is a `Job` with only the fields that have changed."""
        while self._ending is None and self._receiver.poll():
            try:
                report = pb.Job.FromString(self._receiver.recv_bytes())
            except (EOFError, OSError):  # it has died, which its exit status explains
                return
            if report.state:  # only the last report has one
                self._ending = report
                return
            if report.HasField("progress"):
                self._state.ClearField("progress")  # or the last stage's figures would stay
            self._state.MergeFrom(report)
