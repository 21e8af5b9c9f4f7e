"""The console's form that makes, changes and removes a placement.

A placement is a named place on a shop's page, with stored settings and rules for its lists. All of
a model's placements are one TOML text. A save rewrites one table of that text, and is refused if
someone else has changed that placement since the form was opened.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from starlette.datastructures import QueryParams
from starlette.responses import RedirectResponse, Response

from nearkin.errors import ConflictError, InputError
from nearkin.pipeline.recommender import Recommender
from nearkin.placements.checks import examine
from nearkin.placements.editing import with_placement
from nearkin.placements.placements import Placements
from nearkin.store.placements import read_placements
from nearkin_proto.v1 import models_pb2 as pb
from nearkin_server.console import cards, search
from nearkin_server.console.forms import read_action
from nearkin_server.console.page_request import PageRequest
from nearkin_server.console.placement_form import KINDS, PlacementForm, Table, fingerprint
from nearkin_server.console.placements import Preview, preview
from nearkin_server.console.rendering import link
from nearkin_server.console.request_form import request_of

_LARGEST_FORM = 1 << 20  # bytes
_TRIES = 3  # of a save, while others change other placements
_PREVIEW_FIELDS = "user", "context", "click", "at"  # describe the request to preview
_EXAMPLES = 6  # conditions that the form shows as a help
_CHANGED = "Someone has changed this placement since you opened it, so nothing was done."


class _Checked(NamedTuple):
    mistakes: dict[str, str]  # by field
    warnings: dict[str, str]
    preview: Preview | None = None


@dataclass(frozen=True)
class PlacementEditor:
    handlers: Mapping[str, Callable[[Any], Any]]

    async def show_form(self, page_request: PageRequest) -> Response:
        """Show the form of the placement `name`, or else an empty one."""
        placements = await asyncio.to_thread(read_placements, page_request.model.stored)
        form = PlacementForm()
        if page_request["name"]:
            name = placements.named(page_request["name"]).name
            form = PlacementForm.of_table(name, _table_in(placements, name) or {})
        return await _show(page_request, form, placements, fields={}, is_checked=bool(form.was))

    async def submit(self, page_request: PageRequest) -> Response:
        """Every button but Save brings the form back, with a preview of what it holds."""
        fields = await read_action(page_request.request, _LARGEST_FORM)
        form = PlacementForm.of_fields(fields)
        await page_request.view(partial(_pin_by_id, form))
        if fields.get("add") in KINDS:
            form.add_rule(fields["add"])
        form.drop_rule(fields.get("drop", ""))

        refusal = {}
        if "save" in fields:
            refusal = await self._save(page_request, form)
            if not refusal:
                asked = {name: fields.get(name) for name in _PREVIEW_FIELDS}
                model = page_request.model_name
                address = link(model, "placement", name=form.name, saved="yes", **asked)
                return RedirectResponse(address, 303)
        placements = await asyncio.to_thread(read_placements, page_request.model.stored)
        return await _show(
            page_request, form, placements, fields, refusal, is_checked="add" not in fields
        )

    async def remove(self, page_request: PageRequest) -> Response:
        fields = await read_action(page_request.request)
        await self._store(
            page_request, fields.get("name", ""), fields.get("was", ""), lambda stored: None
        )
        return RedirectResponse(link(page_request.model_name, "placements"), 303)

    async def _save(self, page_request: PageRequest, form: PlacementForm) -> dict[str, str]:
        """Save the placement. If it is refused, return why, by field."""
        try:
            await self._store(page_request, form.name, form.was, form.as_table)
        except ConflictError:
            if form.was:
                return {"was": _CHANGED}
            return {"name": "There is a placement of this name already. Choose another name."}
        except InputError:
            return {"save": "Nothing was saved. Correct what is marked in red."}
        return {}

    async def _store(
        self,
        page_request: PageRequest,
        name: str,
        was: str,
        change: Callable[[Table], Table | None],
    ) -> None:
        """Replace one placement by what `change` makes of it, or remove it if that is None.

        `was` is its fingerprint when the form was opened. If it has another now, that is a
        conflict. What others have done to other placements meanwhile stays.
        """
        for _ in range(_TRIES):
            placements = await asyncio.to_thread(read_placements, page_request.model.stored)
            stored = _table_in(placements, name)
            table = change(stored or {})
            if table == stored:  # as after a double click
                return
            if fingerprint(stored) != was:
                break
            message = pb.SetPlacementsRequest(
                model=page_request.model_name,
                toml=with_placement(placements.text, name, table),
                expected_revision=placements.revision,
            )
            with suppress(ConflictError):
                await self.handlers["SetPlacements"](message)
                return
        raise ConflictError(_CHANGED)


async def _show(
    page_request: PageRequest,
    form: PlacementForm,
    placements: Placements,
    fields: Mapping[str, str],
    refusal: Mapping[str, str] | None = None,
    *,
    is_checked: bool,
) -> Response:
    """Show the form. It is not checked when it is new, or has just got a blank rule."""
    checked = (
        await _check(page_request, form, placements, fields) if is_checked else _Checked({}, {})
    )
    pins = [rule.texts.get("pin", "") for rule in form.rules]
    return await page_request.show(
        "placement_form",
        400 if refusal else 200,
        form=form,
        fields=fields,
        pinned_items={
            card.id: card for card in await page_request.view(partial(cards.cards, ids=pins))
        },
        examples=await page_request.view(_example_conditions),
        mistakes={**checked.mistakes, **(refusal or {})},
        warnings=checked.warnings,
        shown=checked.preview,
    )


async def _check(
    page_request: PageRequest,
    form: PlacementForm,
    placements: Placements,
    fields: Mapping[str, str],
) -> _Checked:
    """Check the placements as they would be if the form were saved, and preview its list."""
    table = form.as_table(_table_in(placements, form.name) or {})
    text = with_placement(placements.text, form.name, table)
    findings = await page_request.view(partial(examine, text))
    warnings = form.by_field(findings.warnings)
    if findings.mistakes:
        return _Checked(form.by_field(findings.mistakes), warnings)
    try:
        asked = QueryParams({name: fields.get(name, "") for name in _PREVIEW_FIELDS})
        request = request_of(asked, Placements(text), form.name)
        return _Checked({}, warnings, await preview(page_request, request))
    except InputError as error:
        return _Checked({"preview": str(error)}, warnings)


def _table_in(placements: Placements, name: str) -> Table | None:
    table: Table | None = placements.tables.get("placements", {}).get(name)
    return table


def _pin_by_id(form: PlacementForm, recommender: Recommender) -> None:
    """Replace a pin's whole title, or an id with the `#` that the pages show, by the id."""
    for rule in form.rules:
        typed = rule.texts.get("pin", "")
        if typed and recommender.items.row(typed) < 0:
            rows = search.items_with(recommender, typed)[:1]
            for card in cards.cards_of_rows(recommender, rows):
                if typed.casefold() in (card.title.casefold(), f"#{card.id}".casefold()):
                    rule.texts["pin"] = card.id


def _example_conditions(recommender: Recommender) -> list[str]:
    """From the most popular item, so that the form shows what the attributes are called."""
    best = recommender.state.popularity.argmax(axis=0, keepdims=True)
    [card] = cards.cards_of_rows(recommender, best)
    return [f"{name}={values[0]}" for name, values in card.attributes.items()][:_EXAMPLES]
