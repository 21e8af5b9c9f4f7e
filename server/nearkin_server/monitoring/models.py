"""Prometheus gauges of models and training jobs, computed at each scrape.

The gauges of live versions and jobs come from the store, so all workers agree on them. The served
version and the untrained events are this worker's own.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nearkin.errors import NearkinError, StoreError
from nearkin.manifest import Manifest
from nearkin.store.listing import Listed, State, list_versions
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.training.records import OUTCOMES, JobRecords, has_ended, outcome_of

_TYPES = 10  # the most event types to report: callers name them, so there may be any number


class _Training(NamedTuple):
    created: float
    outcome: str  # one of `OUTCOMES`


class ModelGauges(Collector):
    def __init__(self, models: LiveModels, records: JobRecords) -> None:
        self._models = models
        self._records = records

    def collect(self) -> Iterator[GaugeMetricFamily]:
        versions: dict[str, list[Listed]] = {}
        yield from (self._serving(), self._untrained())
        with suppress(NearkinError):  # the other metrics matter most while the store is down
            for stored in self._models.store.models():
                with suppress(StoreError):  # one damaged model must not hide the others
                    versions[stored.name] = list(list_versions(stored))
            yield from _live_versions(versions)
            yield from _jobs(self._records.all(), versions)

    def _serving(self) -> GaugeMetricFamily:
        serving = _gauge("serving_version", "The version that this worker has loaded, or 0.")
        for name, model in list(self._models.known.items()):
            serving.add_metric([name], model.served.version if model.served else 0)
        return serving

    def _untrained(self) -> GaugeMetricFamily:
        help = "Events since training, of a type that the version was not trained on."
        gauge = _gauge("untrained_events", help, "type")
        for name, model in list(self._models.known.items()):
            served = model.served
            if served is not None:
                for kind, count in served.recommender.state.untrained_types().most_common(_TYPES):
                    gauge.add_metric([name, kind], count)
        return gauge


def _live_versions(versions: dict[str, list[Listed]]) -> Iterator[GaugeMetricFamily]:
    number = _gauge("live_version", "The version that the store marks as live.")
    age = _gauge("live_version_age_seconds", "Time since the live version was trained.")
    for name, listed in versions.items():
        for live in (one for one in listed if one.state is State.LIVE):
            number.add_metric([name], live.version)
            if live.manifest is not None:
                age.add_metric([name], time.time() - _created(live.manifest))
    yield from (number, age)


def _jobs(jobs: Sequence[pb.Job], versions: dict[str, list[Listed]]) -> Iterator[GaugeMetricFamily]:
    running = _gauge("jobs_running", "Training jobs that are queued or running.")
    outcome = _gauge("last_job_outcome", "1 for how the last training job ended.", "outcome")
    when = _gauge("last_job_timestamp_seconds", "When the last training job ran.")
    for name in sorted({*versions, *(job.model for job in jobs)}):
        own = [job for job in jobs if job.model == name]
        running.add_metric([name], sum(not has_ended(job) for job in own))
        last = max(_trainings(own, versions.get(name, [])), default=None)
        if last is not None:
            when.add_metric([name], last.created)
            for possible in OUTCOMES:
                outcome.add_metric([name, possible], possible == last.outcome)
    yield from (running, outcome, when)


def _trainings(jobs: Sequence[pb.Job], versions: Sequence[Listed]) -> Iterator[_Training]:
    """The finished trainings of one model.

    `nearkin train` leaves no job record, so a version without a record counts as a training too.
    """
    for job in filter(has_ended, jobs):
        yield _Training(job.created.ToNanoseconds() / 1e9, outcome_of(job))
    recorded = {job.version.number for job in jobs}
    for listed in versions:
        if listed.manifest and listed.version not in recorded and listed.state is not State.STORED:
            outcome = "refused" if listed.state is State.REFUSED else "promoted"
            yield _Training(_created(listed.manifest), outcome)


def _created(manifest: Manifest) -> float:
    return datetime.fromisoformat(manifest.created).timestamp()


def _gauge(name: str, help: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"nearkin_{name}", help, labels=["model", *labels])
