"""The console's page Quality: how well the live version and its predecessors did in service.

It charts NDCG over time, on the events that were recorded after each version's training.
`monitoring/quality.py` takes the measurements in the background, with `nearkin evaluate --live`.
"""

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
from nearkin_server.console.page_request import PageRequest
from nearkin_server.monitoring.quality import (
    Measurement,
    QualityMonitor,
    Subject,
    events_since_training,
)
from nearkin_server.serving.live_model import LiveModel

_EARLIER_VERSIONS = 4  # the most that are charted beside the live one
_NO_EVENTS = LiveQuality("ndcg@10").verdict  # the text to show while there is nothing to measure


async def show(monitor: QualityMonitor, page_request: PageRequest) -> Response:
    """Show the last measurements. The page updates itself, so it need not wait for a new one."""
    model = page_request.model
    if model.served is None:
        return await page_request.show("quality", live=None)
    served = await model.up_to_date()
    live = Subject.live(model.stored.name, served)
    events = events_since_training(served)
    earlier = await asyncio.to_thread(_earlier_versions, model, served.version)
    subjects = [live, *earlier] if events else earlier
    found = await asyncio.to_thread(monitor.watch, subjects)
    measurements = dict(zip(subjects, found, strict=True))

    of_live = measurements.get(live)
    report = of_live.report if of_live else None
    verdict = "" if events else _NO_EVENTS
    if report:
        verdict = report["verdict"]
    reports = _reports_to_chart(measurements)
    return await page_request.show(
        "quality",
        live=served.version,
        events=events,
        report=report,
        verdict=verdict,
        is_behind=of_live is not None and not of_live.covers(live),
        problems={
            subject.version: one.problem for subject, one in measurements.items() if one.problem
        },
        reports=reports,
        chart=_quality_chart(reports) if reports else None,
    )


def _reports_to_chart(measurements: dict[Subject, Measurement]) -> dict[int, dict[str, Any]]:
    """By version, the oldest first."""
    return {
        subject.version: measurement.report
        for subject, measurement in reversed(measurements.items())
        if measurement.report and measurement.report["periods"]
    }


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
