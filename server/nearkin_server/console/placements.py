"""The console's pages that list a model's placements, and preview one beside its results.

A placement is a named place on a shop's page, with stored settings and rules for its lists. Its
"earnings" are the clicks, goals (such as purchases) and value that followed those lists.
"""

import asyncio
import json
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from starlette.responses import Response

from nearkin.data.context import normalized, with_normalized_names
from nearkin.errors import InputError, NearkinError
from nearkin.pipeline.recommender import Recommender
from nearkin.pipeline.trace import Stage, trace_of
from nearkin.placements.checks import examine
from nearkin.placements.report import DayFigures, PlacementFigures
from nearkin.query.placement import Pin
from nearkin.query.request import Request
from nearkin.store.placements import read_placements
from nearkin_server.console import cards
from nearkin_server.console.charts import Column, LineChart, line_chart
from nearkin_server.console.page_request import Answerer, PageRequest
from nearkin_server.console.placement_form import PlacementForm
from nearkin_server.console.request_form import request_of
from nearkin_server.serving.live_models import LiveModels

_DAYS = 30  # that the figures cover
_FEWEST_DAYS = 7  # of a chart
_MOST_ABSENT_PINS = 3  # that a preview explains, since each costs a trace


class AbsentPin(NamedTuple):
    """An item that a rule pins to a position, and that is not in the list all the same."""

    item: cards.Card
    stage: Stage  # what left it out


class Preview(NamedTuple):
    answerer: Answerer
    offer: cards.Offer
    absent_pins: list[AbsentPin]


class Earnings(NamedTuple):
    by_name: dict[str, PlacementFigures]
    problem: str = ""  # why there are none. Placements can be read and changed without the log.
    days: int = _DAYS


@dataclass(frozen=True)
class PlacementPages:
    models: LiveModels

    async def show_all(self, page_request: PageRequest) -> Response:
        placements = await asyncio.to_thread(read_placements, page_request.model.stored)
        earnings = await self._earnings(page_request) if placements.by_name else Earnings({})
        return await page_request.show(
            "placements", placements=placements.by_name, earnings=earnings
        )

    async def show_one(self, page_request: PageRequest) -> Response:
        placements = await asyncio.to_thread(read_placements, page_request.model.stored)
        name = placements.named(page_request["name"]).name
        findings = await page_request.view(partial(examine, placements.text))
        remarks = *findings.mistakes, *findings.warnings
        earnings = await self._earnings(page_request)
        values: dict[str, Any] = {"shown": None, "mistake": ""}
        try:
            request = request_of(page_request.request.query_params, placements, name)
            values["shown"] = await preview(page_request, request)
            values["body"] = _body(page_request.model_name, name, request)
        except InputError as error:
            values["mistake"] = str(error)
        return await page_request.show(
            "placement",
            placement=placements.named(name),
            form=PlacementForm.of_table(name, placements.tables["placements"][name]),
            warnings=[one.message for one in remarks if one.place[:2] == ("placements", name)],
            earnings=earnings,
            charts=_charts(earnings.by_name.get(name)),
            **values,
        )

    async def _earnings(self, page_request: PageRequest) -> Earnings:
        try:
            report = await self.models.placement_report(page_request.model, days=_DAYS)
        except NearkinError as error:
            return Earnings({}, str(error))
        return Earnings({figures.name: figures for figures in report.placements})


async def preview(page_request: PageRequest, request: Request) -> Preview:
    """The list that the API would give. It is not logged, so it counts in no report."""
    answerer = page_request.answerer(request)

    def read(recommender: Recommender) -> Preview:
        offer = cards.offer(recommender, request, popular=answerer.is_popular)
        absent = [id for id in _pinned_ids(request) if id not in offer.ids]
        absent_pins = []
        for card in cards.cards(recommender, absent)[:_MOST_ABSENT_PINS]:
            trace = trace_of(recommender, request, card.id, personal=not answerer.is_popular)
            if trace.absence is not None:
                absent_pins.append(AbsentPin(card, trace.absence.stage))
        return Preview(answerer, offer, absent_pins)

    return await page_request.view(read, answerer.version)


def _pinned_ids(request: Request) -> list[str]:
    """The items that the request's placement pins within this page, in its context."""
    if request.placement is None:
        return []
    given = with_normalized_names(request.context)
    context = {name: normalized(value) for name, value in given.items()}
    pins = [rule for rule in request.placement.rules if isinstance(rule, Pin)]
    ids = [pin.item for pin in pins if pin.applies_in(context) and pin.position <= request.k]
    return list(dict.fromkeys(ids))


def _body(model: str, placement: str, request: Request) -> str:
    """The JSON that asks the API for the same list."""
    fields = {
        "model": model,
        "placement": placement,
        "user": request.user,
        "history": request.history,
        "context": request.context,
    }
    return json.dumps({name: value for name, value in fields.items() if value}, ensure_ascii=False)


def _charts(figures: PlacementFigures | None) -> dict[str, LineChart]:
    """Charts by title, from the first day with a list until today. A day without one has zeros."""
    if figures is None or not figures.days:
        return {}
    by_day = {date.fromisoformat(day.day): day for day in figures.days}
    last = max(datetime.now(UTC).date(), *by_day)
    count = max((last - min(by_day)).days + 1, _FEWEST_DAYS)
    clicks = []
    value = []
    for days_ago in reversed(range(count)):
        day = last - timedelta(days=days_ago)
        own = by_day.get(day, DayFigures())
        label = f"{day.day} {day:%b}"
        clicks.append(Column(label, {"clicks": own.clicks, "goals": own.goals}))
        value.append(Column(label, {"value": own.value}))
    return {"Clicks and goals a day": line_chart(clicks), "Value a day": line_chart(value)}
