"""Gauges of how well each live version predicts the events that are recorded.

A scrape gives the last figures, and may start the next measurement. So a server that nobody
scrapes, or whose logs do not grow, does nothing.
"""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nearkin.errors import NearkinError
from nearkin_server.monitoring.sharing import SharedNotes
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.serving.loading import Served
from nearkin_server.settings import Settings

_Json = dict[str, Any]

_FEWEST_EVENTS = 100  # since training
_PAUSE = 50  # times as long as the last measurement took, whichever model it was of
_TIME_LIMIT = 900  # seconds
_NICENESS = 19
_FIGURE = "ndcg@10"

_log = logging.getLogger(__name__)


class QualityGauges(Collector):
    def __init__(self, models: LiveModels, settings: Settings) -> None:
        self._models = models
        self._settings = settings
        self._notes = SharedNotes("quality")
        self._measuring = threading.Lock()  # held while this worker's thread runs
        self._process: subprocess.Popen[str] | None = None
        self._is_closed = False

    def collect(self) -> Iterator[GaugeMetricFamily]:
        notes = self._notes.read()
        if self._due(notes) and self._measuring.acquire(blocking=False):
            threading.Thread(target=self._measure_if_alone, daemon=True).start()
        reports = {}
        for name, served in self._served().items():
            note = notes.get("models", {}).get(name)
            if note and note["identity"] == served.identity and note["report"]:
                reports[name] = note["report"]
        return _gauges(reports)

    def close(self) -> None:
        self._is_closed = True
        if self._process is not None:
            self._process.kill()

    def _served(self) -> dict[str, Served]:
        known = list(self._models.known.items())
        return {name: model.served for name, model in known if model.served}

    def _due(self, notes: _Json) -> tuple[str, Served] | None:
        """Of the models whose logs have grown, the one that has waited longest."""
        if time.time() < notes.get("not_before", 0):
            return None
        waiting = []
        served_models = self._served()
        for name, served in served_models.items():
            updates = served.recommender.state.updates
            note = notes.get("models", {}).get(name, {})
            is_same_version = note.get("identity") == served.identity
            is_measured = is_same_version and note["entry"] >= updates.until.entry
            events = sum(len(block.table) for block in updates.events)
            if events >= _FEWEST_EVENTS and not is_measured:
                waiting.append((note.get("time", 0), name))
        if not waiting:
            return None
        _, name = min(waiting)
        return name, served_models[name]

    def _measure_if_alone(self) -> None:
        try:
            with self._notes.editing() as notes:
                due = None if notes is None else self._due(notes)
                if notes is not None and due is not None:
                    self._measure(*due, notes)
        finally:
            self._measuring.release()

    def _measure(self, name: str, served: Served, notes: _Json) -> None:
        entry = served.recommender.state.updates.until.entry
        started = time.monotonic()
        report = None
        try:
            report = self._report(name)
        except (NearkinError, OSError, ValueError) as error:
            entry = 0  # so it is tried again after the pause
            if not self._is_closed:
                _log.warning("The quality of the model %s was not measured. %s", name, error)
        if report and report["version"] != served.version:
            report = None
        note = {"identity": served.identity, "entry": entry, "time": time.time(), "report": report}
        notes.setdefault("models", {})[name] = note
        notes["not_before"] = time.time() + _PAUSE * (time.monotonic() - started)

    def _report(self, name: str) -> _Json:
        """From a process of its own, which holds up no request."""
        command = [sys.executable, "-m", "nearkin", "evaluate", "--live", "--json", "-k", "10"]
        command += [f"--store={self._settings.store}", f"--model={name}"]
        environment = os.environ | {"NEARKIN_EVENTS": self._settings.events or ""}  # has a password
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True
        ) as process:
            self._process = process
            if self._is_closed:
                process.kill()
            with suppress(AttributeError, OSError):  # Windows has no priorities of this kind
                os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
            try:
                report, messages = process.communicate(timeout=_TIME_LIMIT)
            except subprocess.TimeoutExpired:
                process.kill()
                raise NearkinError(f"It was stopped after {_TIME_LIMIT} seconds.") from None
        if process.returncode:
            last_message = messages.strip().rpartition("\n")[2]
            raise NearkinError(f"It ended with status {process.returncode}. {last_message}")
        return dict(json.loads(report))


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
