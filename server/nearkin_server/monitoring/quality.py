"""Live quality: how well each version predicts the events recorded since its training.

The figures feed Prometheus gauges and the console. A scrape or a page view gets the last figures,
and may start the next measurement in a child process. So a server that nobody looks at, or whose
event logs do not grow, measures nothing.
"""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nearkin.errors import NearkinError
from nearkin_server.monitoring.sharing import SharedNotes
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.serving.loading import Served
from nearkin_server.settings import Settings

_Json = dict[str, Any]
# The notes that the workers share are a JSON object with these keys:
#   models: by model and then by version's identity, the fields of its last `Measurement`
#   ended, took: when the last measurement of any model ended, and its seconds

_FEWEST_EVENTS = 100  # since training, for a gauge
_PAUSE = 50  # times as long as the last measurement took, whichever model it was of
_PAUSE_WHILE_WATCHED = 5  # the same, while the console shows the model's quality
_KEPT_MEASUREMENTS = 12  # of one model
_TIME_LIMIT = 900  # seconds for one measurement
_NICENESS = 19  # the lowest priority
_FIGURE = "ndcg@10"

_log = logging.getLogger(__name__)


class Subject(NamedTuple):
    """A version to measure."""

    model: str
    version: int
    identity: str  # a checksum, which tells apart versions with one number
    entry: int | None = None  # the event log's last entry; None if the version is not live

    @classmethod
    def live(cls, model: str, served: Served) -> "Subject":
        entry = served.recommender.state.updates.until.entry
        return cls(model, served.version, served.identity, entry)


class Measurement(NamedTuple):
    """The last attempt to measure a subject. The defaults mean that there has been none."""

    time: float = 0.0
    entry: int | None = None  # the subject's, at that time
    report: _Json | None = None  # as `evaluate --live --json` gives it
    problem: str = ""  # why the last attempt failed

    def covers(self, subject: Subject) -> bool:
        """Whether another measurement would give nothing new."""
        if self.report is None or self.problem:
            return False
        if self.entry is None or subject.entry is None:
            return self.entry == subject.entry
        return self.entry >= subject.entry


class QualityMonitor(Collector):
    """Schedules the measurements, one at a time across all workers, and reports their results."""

    def __init__(self, models: LiveModels, settings: Settings) -> None:
        self._models = models
        self._settings = settings
        self._notes = SharedNotes("quality")
        self._measuring = threading.Lock()  # held while this worker's thread runs
        self._process: subprocess.Popen[str] | None = None
        self._is_closed = False

    def collect(self) -> Iterator[GaugeMetricFamily]:
        subjects = []
        for name, model in list(self._models.known.items()):
            served = model.served
            if served is not None and events_since_training(served) >= _FEWEST_EVENTS:
                subjects.append(Subject.live(name, served))
        found = zip(subjects, self._measurements(subjects, is_watched=False), strict=True)
        return _gauges({subject.model: one.report for subject, one in found if one.report})

    def watch(self, subjects: Sequence[Subject]) -> list[Measurement]:
        """Each subject's last measurement, for the console. The next is due sooner than usual."""
        return self._measurements(subjects, is_watched=True)

    def close(self) -> None:
        self._is_closed = True
        if self._process is not None:
            self._process.kill()

    def _measurements(self, subjects: Sequence[Subject], *, is_watched: bool) -> list[Measurement]:
        notes = self._notes.read()
        due = partial(_next_to_measure, subjects, is_watched)
        if due(notes) and self._measuring.acquire(blocking=False):
            threading.Thread(target=self._measure_if_alone, args=[due], daemon=True).start()
        return [_noted(notes, subject) for subject in subjects]

    def _measure_if_alone(self, due: Callable[[_Json], Subject | None]) -> None:
        """Measure the subject that is due, unless another worker is measuring."""
        try:
            with self._notes.editing() as notes:
                if notes is None:
                    return
                subject = due(notes)  # again, as another worker may have just measured it
                if subject is not None:
                    self._measure(subject, notes)
        finally:
            self._measuring.release()

    def _measure(self, subject: Subject, notes: _Json) -> None:
        started = time.monotonic()
        try:
            report = self._report(subject)
            measurement = Measurement(time.time(), subject.entry, report)
        except (NearkinError, OSError, ValueError) as error:
            measurement = Measurement(time.time(), problem=str(error))
            if not self._is_closed:
                name = subject.model
                _log.warning("The quality of the model %s was not measured. %s", name, error)
        _note(notes, subject, measurement)
        notes["ended"] = time.time()
        notes["took"] = time.monotonic() - started

    def _report(self, subject: Subject) -> _Json:
        """Run the evaluation to its end, and return what it printed."""
        with _start_evaluation(subject, self._settings) as process:
            self._process = process
            if self._is_closed:
                process.kill()
            try:
                report, messages = process.communicate(timeout=_TIME_LIMIT)
            except subprocess.TimeoutExpired:
                process.kill()
                raise NearkinError(f"It was stopped after {_TIME_LIMIT} seconds.") from None
        if process.returncode:
            last_message = messages.strip().rpartition("\n")[2]
            raise NearkinError(f"It ended with status {process.returncode}. {last_message}")
        return dict(json.loads(report))


def _start_evaluation(subject: Subject, settings: Settings) -> subprocess.Popen[str]:
    """Start `nearkin evaluate --live` at the lowest priority, so that no request waits for it."""
    command = [sys.executable, "-m", "nearkin", "evaluate", "--live", "--json", "-k", "10"]
    command += [f"--store={settings.store}", f"--model={subject.model}"]
    command += [f"--version={subject.version}"]
    # The event log's URL may hold a password, so it stays off the command line.
    environment = os.environ | {"NEARKIN_EVENTS": settings.events or ""}
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True
    )
    with suppress(AttributeError, OSError):  # Windows has no priorities of this kind
        os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
    return process


def events_since_training(served: Served) -> int:
    return sum(len(block.table) for block in served.recommender.state.updates.events)


def _noted(notes: _Json, subject: Subject) -> Measurement:
    """The subject's last measurement in the shared notes, or an empty one."""
    of_model = notes.get("models", {}).get(subject.model, {})
    return Measurement(*of_model.get(subject.identity, ()))


def _note(notes: _Json, subject: Subject, measurement: Measurement) -> None:
    """Put a measurement into the notes, and drop the model's oldest ones."""
    of_model = notes.setdefault("models", {}).setdefault(subject.model, {})
    of_model.pop(subject.identity, None)  # so that the latest comes last
    of_model[subject.identity] = measurement
    for identity in list(of_model)[:-_KEPT_MEASUREMENTS]:
        del of_model[identity]


def _next_to_measure(subjects: Sequence[Subject], is_watched: bool, notes: _Json) -> Subject | None:
    """The out-of-date subject that has waited longest. None if there is none, or during a pause.

    A subject that is watched in the console gets its first measurement without any pause.
    """
    waiting = [subject for subject in subjects if not _noted(notes, subject).covers(subject)]
    if not waiting:
        return None
    subject = min(waiting, key=lambda subject: _noted(notes, subject).time)
    pause = _PAUSE
    if is_watched:
        pause = _PAUSE_WHILE_WATCHED if _noted(notes, subject).time else 0
    paused_until = notes.get("ended", 0) + pause * notes.get("took", 0)
    return subject if time.time() >= paused_until else None


def _gauges(reports: dict[str, _Json]) -> Iterator[GaugeMetricFamily]:
    ndcg = GaugeMetricFamily(
        "nearkin_live_ndcg",
        "NDCG@10 on the events since training, of the model and of each plain list.",
        labels=["model", "list"],
    )
    lead = GaugeMetricFamily(
        "nearkin_live_ndcg_lead",
        "The ends of the 95% interval of the model's lead over a plain list.",
        labels=["model", "list", "end"],
    )
    users = GaugeMetricFamily(
        "nearkin_live_ndcg_users", "The users on whom those figures rest.", labels=["model"]
    )
    for name, report in reports.items():
        users.add_metric([name], report["users"])
        for result in report["results"]:
            ndcg.add_metric([name, result["method"]], result["metrics"][_FIGURE])
            for end, value in zip(("low", "high"), result["lead"] or (), strict=False):
                lead.add_metric([name, result["method"], end], value)
    yield from (ndcg, lead, users)
