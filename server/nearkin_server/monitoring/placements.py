"""Prometheus gauges of each placement's lists, clicks, goals and earnings.

A placement is a named place on a shop's page, and a goal is an event such as a purchase. A scrape
starts a new pass over the event log, in a thread. Passes are costly, so after each one the figures
are reused for a time in proportion to how long it took.
"""

import logging
import threading
import time
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nearkin.errors import NearkinError
from nearkin.events.impressions import DAYS_KEPT
from nearkin.placements.report import PlacementReport, placement_report
from nearkin_server.serving.live_models import LiveModels

_PAUSE = 50  # the wait between passes, as a multiple of the time that the last one took
_SECONDS_TO_WAIT = 2  # then a scrape gives the earlier figures
_MEASURES = {
    "lists": "Lists that a placement has shown",
    "clicks": "Clicks on a placement's lists",
    "goals": "Goals, such as purchases, that followed a placement's lists",
    "value": "What a placement's lists have earned",
}

_log = logging.getLogger(__name__)


class PlacementGauges(Collector):
    def __init__(self, models: LiveModels) -> None:
        self._models = models
        self._reports: dict[str, PlacementReport] = {}  # by model
        self._reading = threading.Lock()  # held while the thread runs
        self._not_before = 0.0

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if time.monotonic() >= self._not_before and self._reading.acquire(blocking=False):
            thread = threading.Thread(target=self._read, daemon=True)
            thread.start()
            thread.join(_SECONDS_TO_WAIT)
        for measure, meaning in _MEASURES.items():
            gauge = GaugeMetricFamily(
                f"nearkin_placement_{measure}",
                f"{meaning}, over the last {DAYS_KEPT} days.",
                labels=["model", "placement"],
            )
            for model, report in self._reports.items():
                for placement in report.placements:
                    gauge.add_metric([model, placement.name], getattr(placement, measure))
            yield gauge

    def _read(self) -> None:
        started = time.monotonic()
        try:
            self._reports = dict(self._each_report())
        finally:
            self._not_before = time.monotonic() + _PAUSE * (time.monotonic() - started)
            self._reading.release()

    def _each_report(self) -> Iterator[tuple[str, PlacementReport]]:
        for name, model in list(self._models.known.items()):
            names = model.placements.by_name
            if model.served is None or not names:
                continue
            try:
                weighting = model.served.recommender.trained.weighting
                yield name, placement_report(model.log, weighting, names)
            except NearkinError as error:
                _log.warning("The placements of the model %s were not counted. %s", name, error)
