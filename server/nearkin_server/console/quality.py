"""The page of quality in service: `evaluate --live` over time, for the latest live versions."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from starlette.responses import Response

from nearkin.data.weighting import DAY
from nearkin.errors import NearkinError
from nearkin.evaluation.live_quality import LiveQuality
from nearkin_server.console.charts import Column, LineChart, line_chart
from nearkin_server.console.visit import Visit
from nearkin_server.monitoring.quality import QualityMonitor, Subject, events_since_training
from nearkin_server.serving.live_model import LiveModel

_EARLIER_VERSIONS = 4
_NO_EVENTS = LiveQuality("ndcg@10").verdict


async def show(monitor: QualityMonitor, visit: Visit) -> Response:
    """It does not wait for a measurement: the page follows, and shows it when it is ready."""
    model = visit.model
    if model.served is None:
        return await visit.show("quality", live=None)
    served = await model.up_to_date()
    live = Subject.live(model.stored.name, served)
    events = events_since_training(served)
    earlier = await asyncio.to_thread(_earlier_versions, model, served.version)
    subjects = [live, *earlier] if events else earlier
    measurements = dict(
        zip(subjects, await asyncio.to_thread(monitor.watch, subjects), strict=True)
    )

    reports = {
        subject.version: measurement.report
        for subject, measurement in reversed(measurements.items())
        if measurement.report and measurement.report["periods"]
    }
    own = measurements.get(live)
    report = own.report if own else None
    return await visit.show(
        "quality",
        live=served.version,
        events=events,
        report=report,
        verdict=report["verdict"] if report else "" if events else _NO_EVENTS,
        is_behind=own is not None and not own.covers(live),
        problems={
            one.version: found.problem for one, found in measurements.items() if found.problem
        },
        reports=reports,
        chart=_quality_chart(reports) if reports else None,
    )


def _earlier_versions(model: LiveModel, live: int) -> list[Subject]:
    """The stored ones that were live before, the latest first."""
    state = model.stored.state()
    promoted = dict.fromkeys(promotion.version for promotion in reversed(state.promotions))
    versions = [version for version in promoted if version != live and version in state.versions]
    subjects = []
    for version in versions[:_EARLIER_VERSIONS]:
        with suppress(NearkinError):  # the page of versions says why it is unreadable
            subjects.append(Subject(model.stored.name, version, model.stored.identity(version)))
    return subjects


def _quality_chart(reports: Mapping[int, Mapping[str, Any]]) -> LineChart:
    starts = [period["start"] for report in reports.values() for period in report["periods"]]
    pattern = _time_pattern(max(starts) - min(starts))
    columns = []
    for version, report in reports.items():
        for period in report["periods"]:
            label = datetime.fromtimestamp(period["start"], UTC).strftime(pattern).removeprefix("0")
            points = {name: 100 * figure for name, figure in period["figures"].items()}
            columns.append(Column(label, points, band=f"v{version}"))
    return line_chart(columns)


def _time_pattern(span: float) -> str:
    if span > 10 * DAY:
        return "%d %b %Y"
    return "%d %b, %H:%M" if span > DAY / 24 else "%d %b, %H:%M:%S"
