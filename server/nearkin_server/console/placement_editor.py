"""The form that makes, changes and removes a placement."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from starlette.datastructures import QueryParams
from starlette.responses import RedirectResponse, Response

from nearkin.errors import ConflictError, InputError
from nearkin.pipeline.recommender import Recommender
from nearkin.placements.checks import examine
from nearkin.placements.editing import with_placement
from nearkin.placements.placements import Placements
from nearkin.store.placements import read_placements
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.console import cards, finding
from nearkin_server.console.asking import request_of
from nearkin_server.console.forms import read_action
from nearkin_server.console.placement_form import KINDS, PlacementForm, Table, fingerprint
from nearkin_server.console.placements import preview
from nearkin_server.console.rendering import link
from nearkin_server.console.visit import Visit

_LARGEST_FORM = 1 << 20  # bytes
_TRIES = 3  # of a save, while others change other placements
_PREVIEW_FIELDS = "user", "context", "click", "at"
_EXAMPLES = 6  # attributes
_CHANGED = "Someone has changed this placement since you opened it, so nothing was done."


@dataclass(frozen=True)
class PlacementEditor:
    handlers: Mapping[str, Callable[[Any], Any]]

    async def ask(self, visit: Visit) -> Response:
        """For the placement `name`, or else for a new one."""
        placements = await asyncio.to_thread(read_placements, visit.model.stored)
        form = PlacementForm()
        if visit["name"]:
            name = placements.named(visit["name"]).name
            form = PlacementForm.of_table(name, _table_in(placements, name) or {})
        return await _show(visit, form, placements, fields={}, is_checked=bool(form.was))

    async def submit(self, visit: Visit) -> Response:
        """Every button but Save brings the form back, with a preview of what it holds."""
        fields = await read_action(visit.request, _LARGEST_FORM)
        form = PlacementForm.of_fields(fields)
        await visit.view(partial(_pin_by_id, form))
        if fields.get("add") in KINDS:
            form.add_rule(fields["add"])
        form.rules = [rule for n, rule in enumerate(form.rules) if str(n) != fields.get("drop")]

        refusal = {}
        if "save" in fields:
            refusal = await self._save(visit, form)
            if not refusal:
                asked = {name: fields.get(name) for name in _PREVIEW_FIELDS}
                model = visit.standing.name
                address = link(model, "placement", name=form.name, saved="yes", **asked)
                return RedirectResponse(address, 303)
        placements = await asyncio.to_thread(read_placements, visit.model.stored)
        return await _show(visit, form, placements, fields, refusal, is_checked="add" not in fields)

    async def remove(self, visit: Visit) -> Response:
        fields = await read_action(visit.request)
        await self._store(visit, fields.get("name", ""), fields.get("was", ""), lambda stored: None)
        return RedirectResponse(link(visit.standing.name, "placements"), 303)

    async def _save(self, visit: Visit, form: PlacementForm) -> dict[str, str]:
        """Why it is refused, by field."""
        try:
            await self._store(visit, form.name, form.was, form.as_table)
        except ConflictError:
            if form.was:
                return {"was": _CHANGED}
            return {"name": "There is a placement of this name already. Choose another name."}
        except InputError:
            return {"save": "Nothing was saved. Correct what is marked in red."}
        return {}

    async def _store(
        self, visit: Visit, name: str, was: str, change: Callable[[Table], Table | None]
    ) -> None:
        """What others have done to other placements stays. A change to this one is a conflict."""
        for _ in range(_TRIES):
            placements = await asyncio.to_thread(read_placements, visit.model.stored)
            stored = _table_in(placements, name)
            table = change(stored or {})
            if table == stored:  # as after a double click
                return
            if fingerprint(stored) != was:
                break
            message = pb.SetPlacementsRequest(
                model=visit.standing.name,
                toml=with_placement(placements.text, name, table),
                expected_revision=placements.revision,
            )
            with suppress(ConflictError):
                await self.handlers["SetPlacements"](message)
                return
        raise ConflictError(_CHANGED)


async def _show(
    visit: Visit,
    form: PlacementForm,
    placements: Placements,
    fields: Mapping[str, str],
    refusal: Mapping[str, str] | None = None,
    *,
    is_checked: bool,
) -> Response:
    """A form that has only just got its blank fields is not checked."""
    values: dict[str, Any] = {"mistakes": {}, "warnings": {}, "shown": None}
    if is_checked:
        table = form.as_table(_table_in(placements, form.name) or {})
        text = with_placement(placements.text, form.name, table)
        findings = await visit.view(partial(examine, text))
        values["mistakes"] = form.by_field(findings.mistakes)
        values["warnings"] = form.by_field(findings.warnings)
        if not findings.mistakes:
            try:
                asked = QueryParams({name: fields.get(name, "") for name in _PREVIEW_FIELDS})
                request = request_of(asked, Placements(text), form.name)
                values["shown"] = await preview(visit, request)
            except InputError as error:
                values["mistakes"] = {"preview": str(error)}
    values["mistakes"] |= refusal or {}
    pins = [rule.texts.get("pin", "") for rule in form.rules]
    return await visit.show(
        "placement_form",
        400 if refusal else 200,
        form=form,
        fields=fields,
        pinned_items={card.id: card for card in await visit.view(partial(cards.cards, ids=pins))},
        examples=await visit.view(_example_conditions),
        **values,
    )


def _table_in(placements: Placements, name: str) -> Table | None:
    table: Table | None = placements.tables.get("placements", {}).get(name)
    return table


def _pin_by_id(form: PlacementForm, recommender: Recommender) -> None:
    """Replace a pin's whole title, or an id with the `#` that the pages show, by the id."""
    for rule in form.rules:
        typed = rule.texts.get("pin", "")
        if typed and recommender.items.row(typed) < 0:
            rows = finding.items_with(recommender, typed)[:1]
            for card in cards.cards(recommender, recommender.items.ids(rows)):
                if typed.casefold() in (card.title.casefold(), f"#{card.id}".casefold()):
                    rule.texts["pin"] = card.id


def _example_conditions(recommender: Recommender) -> list[str]:
    """From the most popular item, so that the form shows what the attributes are called."""
    best = recommender.state.popularity.argmax(axis=0, keepdims=True)
    [card] = cards.cards(recommender, recommender.items.ids(best))
    return [f"{name}={values[0]}" for name, values in card.attributes.items()][:_EXAMPLES]
