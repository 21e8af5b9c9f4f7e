"""Traces one request: what each stage did to its list, and why an item is absent.

The list is made by the request's own pipeline, with a recorder before and after each rule. No stage
knows of this, so an ordinary request pays nothing for it.
"""

import re
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Floats
from nearkin.errors import NotFoundError
from nearkin.live.items import Items
from nearkin.pipeline.merge import CANDIDATES
from nearkin.pipeline.preparing import Prepared
from nearkin.pipeline.recommender import Recommender
from nearkin.pipeline.signal_effects import SignalEffect, signal_factors, strongest_effects
from nearkin.query.query import Query
from nearkin.query.request import Request
from nearkin.query.scored import Ranking, Scored
from nearkin.rules.rule import Rule

SEARCH_DEPTH = 1000  # how far down the list an absent item is looked for
_MOST_RECORDED = 10_000  # items of one block, which may be the whole catalogue


class Move(NamedTuple):
    """How a rule moved an item. Positions count from 1; None is outside the part that was read."""

    rule: str
    before: int | None
    after: int | None


class ItemTrace(NamedTuple):
    retrievers: list[str]  # those that found the item; none for an item that a rule put in
    ranked: int | None  # its position before any rule
    lifts: list[SignalEffect]  # the strongest first
    moves: list[Move]
    position: int | None  # after every rule


class Stage(StrEnum):
    """The reason why an item is not on a page."""

    NOT_OFFERED = "not offered"
    DISLIKED = "disliked"
    EXCLUDED = "excluded"
    SEEN = "seen"
    FILTER = "filter"
    RETRIEVERS = "retrievers"
    RANKING = "ranking"
    RULE = "rule"


class Absence(NamedTuple):
    stage: Stage
    item: ItemTrace
    move: Move | None = None  # for `Stage.RULE`: the move that took the item off the page


class Trace(NamedTuple):
    items: dict[str, ItemTrace]  # those of the page, in its order
    eligible: int  # how many items the list may hold
    retrievers: list[str]  # the ranker's, or else the first stage
    candidates: int | None  # how many the ranker scored; None without one
    rules: list[str]
    absence: Absence | None  # None unless the item that was asked about is not on the page


def trace_of(
    recommender: Recommender, request: Request, absent: str | None = None, *, personal: bool = True
) -> Trace:
    """Run a request and record what each stage did.

    `absent` is an item whose absence is to be explained. Without `personal`, the list is that of
    the popularity baseline.
    """
    items = recommender.items
    wanted = None if absent is None else items.row(absent)
    if wanted == -1:
        raise NotFoundError(f"The model does not know the item {absent!r}. Check its id.")
    prepared = recommender.prepared(request, personal=personal)
    run = _TracedRequest(prepared)
    page = run.page(request.offset, request.k)
    traced = [run.item(row) for row in page.items.tolist()]
    absence = None
    if wanted is not None and wanted not in page.items:
        run.page(0, max(SEARCH_DEPTH, request.depth))  # so that the recorders see a longer list
        absence = _absence(run, items, wanted)
    return Trace(
        dict(zip(items.ids(page.items), traced, strict=True)),
        eligible=int(np.count_nonzero(prepared.query.eligible)),
        retrievers=list(run.offers) or [prepared.pipeline.first_stage.name],
        candidates=None if prepared.pipeline.ranker is None else len(run.candidates),
        rules=list(dict.fromkeys(map(_name_of, prepared.pipeline.rules))),
        absence=absence,
    )


@dataclass(frozen=True)
class _Recorder(Rule):
    """A rule that changes nothing, and records the position of each item that passes."""

    positions: dict[int, int] = field(default_factory=dict)

    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        self.positions.clear()
        passed = 0
        for block in ranking:
            recorded = block.items[:_MOST_RECORDED].tolist()
            self.positions.update({item: place for place, item in enumerate(recorded, passed + 1)})
            passed += len(block)
            yield block


class _TracedRequest:
    """A prepared request, with a recorder before its first rule and after each rule."""

    def __init__(self, prepared: Prepared) -> None:
        self.prepared = prepared
        pipeline = prepared.pipeline
        query = prepared.query
        self._recorders = [_Recorder()]
        rules: list[Rule] = [*self._recorders]
        for rule in pipeline.rules:
            recorder = _Recorder()
            self._recorders.append(recorder)
            rules += [rule, recorder]
        self._recording = replace(pipeline, rules=rules)

        # What came before the rules. These stay empty if the pipeline has no ranker.
        self.offers: dict[str, set[int]] = {}  # by retriever
        self.candidates: dict[int, int] = {}  # from item row to its column of the features
        self._signal_factors: dict[str, Floats] = {}
        if pipeline.ranker is not None:
            self.offers = _offers(prepared)
            candidates = pipeline.candidates(query)
            for column, item in enumerate(candidates.items.tolist()):
                if query.eligible[item]:
                    self.candidates[item] = column
            if self.candidates:
                self._signal_factors = signal_factors(pipeline.ranker, candidates)

    def page(self, offset: int, k: int) -> Scored:
        return self._recording.page(self.prepared.query, offset, k)

    def item(self, row: int) -> ItemTrace:
        """The item's trace, from the positions that the last call of `page` recorded."""
        positions = [recorder.positions.get(row) for recorder in self._recorders]
        pipeline = self.prepared.pipeline
        moves = [
            Move(_name_of(rule), before, after)
            for rule, (before, after) in zip(pipeline.rules, pairwise(positions), strict=True)
            if before != after
        ]
        retrievers = []
        lifts = []
        if row in self.candidates:
            retrievers = [name for name, offered in self.offers.items() if row in offered]
            lifts = strongest_effects(self._signal_factors, self.candidates[row])
        elif positions[0] is not None:
            retrievers = [pipeline.first_stage.name]
        return ItemTrace(retrievers, positions[0], lifts, moves, positions[-1])


def _offers(prepared: Prepared) -> dict[str, set[int]]:
    """The items that each retriever offers as the ranker's candidates."""
    offers: dict[str, set[int]] = {}
    for retriever in prepared.pipeline.retrievers:
        if retriever.reserved:  # it has places of its own, and may fill any that the others leave
            found = retriever.retrieve(prepared.query, retriever.count + CANDIDATES)
        else:
            found = retriever.retrieve_with_votes(prepared.query)
        offers.setdefault(retriever.name, set()).update(found.items.tolist())
    return offers


def _absence(run: _TracedRequest, items: Items, row: int) -> Absence:
    """The stage that kept an item off the page."""
    request = run.prepared.request
    traced = run.item(row)
    if traced.position is None and not run.prepared.query.eligible[row]:
        return Absence(_why_not_eligible(run.prepared, items, row), traced)

    def is_on_page(position: int | None) -> bool:
        return position is not None and request.offset < position <= request.depth

    for move in reversed(traced.moves):
        if is_on_page(move.before):
            return Absence(Stage.RULE, traced, move)
    has_ranker = run.prepared.pipeline.ranker is not None
    is_no_candidate = has_ranker and row not in run.candidates
    return Absence(Stage.RETRIEVERS if is_no_candidate else Stage.RANKING, traced)


def _why_not_eligible(prepared: Prepared, items: Items, row: int) -> Stage:
    query = prepared.query
    if not items.shown[row]:
        return Stage.NOT_OFFERED
    if row in query.user.disliked:
        return Stage.DISLIKED
    if row in items.rows(prepared.request.exclude):
        return Stage.EXCLUDED
    if query.unfiltered is not None and query.unfiltered[row]:
        return Stage.FILTER
    return Stage.SEEN


def _name_of(rule: Rule) -> str:
    """The rule's name in a trace: "cap" for `CapRule`."""
    words = re.findall(r"[A-Z][a-z]*", type(rule).__name__.removesuffix("Rule"))
    return " ".join(words).lower()
