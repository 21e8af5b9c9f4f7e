"""A model's placements, and how a request takes its settings from one.

A placement is a named set of list settings and rules, written in TOML.
"""

import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from nearkin.cached import cached
from nearkin.errors import NotFoundError, suggest
from nearkin.pipeline.placement_shelves import shelf_named
from nearkin.placements.mistakes import PlacementsError
from nearkin.placements.parsing import Contents, read_contents
from nearkin.query.placement import Placement
from nearkin.query.request import Cap, Request


@dataclass(frozen=True)
class Placements:
    """The placements' text as it was written, with comments. It is parsed on first use."""

    text: str = ""  # TOML

    @property
    def revision(self) -> str:
        """A short hash that identifies this exact text."""
        return hashlib.sha256(self.text.encode()).hexdigest()[:12]

    @property
    def by_name(self) -> Mapping[str, Placement]:
        return self._contents.by_name

    @property
    def tables(self) -> Mapping[str, Any]:
        """The keys and values as the text has them."""
        return self._contents.tables

    def named(self, name: str) -> Placement:
        if name not in self.by_name:
            remedy = suggest(name[:80], self.by_name)
            if not self.by_name:
                remedy = "The model has none. `nearkin placements apply FILE` gives it some."
            raise NotFoundError(f"There is no placement {name[:80]!r}. {remedy}")
        return self.by_name[name]

    def applied(
        self, request: Request, name: str = "", *, k: int | None = None, at: float | None = None
    ) -> Request:
        """The request with the search synonyms, and the settings of placement `name`, if any.

        The request's own settings take precedence. `k` is the caller's, or None if they gave none.
        The rules are those that are active at the time `at`, by default now.
        """
        if request.query and self.text:
            request = replace(request, synonyms=self._contents.synonyms)
        if not name:
            return request if k in (None, request.k) else replace(request, k=k)
        placement = self.named(name).at(time.time() if at is None else at)
        return _with_placement(request, placement, k)

    @cached
    def _contents(self) -> Contents:
        contents = read_contents(self.text)
        if contents.mistakes:
            raise PlacementsError(contents.mistakes)
        return contents


NO_PLACEMENTS = Placements()


def _with_placement(request: Request, placement: Placement, k: int | None) -> Request:
    """Each setting that the request leaves open comes from the placement."""
    if k is None:
        k = placement.k or request.k
    shelf = request.shelf
    if not shelf and request.candidates is None:  # a caller's own list has no shelf
        shelf = shelf_named(placement.shelf)
    cap = request.cap
    if not cap and placement.cap:
        cap = Cap(*placement.cap)
    include_seen = request.include_seen
    if include_seen is None:
        include_seen = placement.include_seen
    return replace(
        request,
        placement=placement,
        k=k,
        shelf=shelf,
        cap=cap,
        diversity=request.diversity or placement.diversity,
        include_seen=include_seen,
        attributes=tuple(dict.fromkeys([*placement.attributes, *request.attributes])),
    )


def parse_placements(text: str) -> Placements:
    """Raises `PlacementsError` with every mistake that can be seen without a version."""
    placements = Placements(text)
    placements.by_name  # noqa: B018  (its first use parses the text)
    return placements
