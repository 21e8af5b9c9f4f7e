"""Turns a request into a query, with its eligible items, and the pipeline that will answer it.

The request's shelf, which is its kind of list, gives the basic pipeline. Filters, exclusions and
the user's seen and disliked items become one mask of eligible items. Boosts, dislikes, a cap and
diversity become rules, which change the ranked list. A list's "head" is its first block of items.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from nearkin.arrays import Mask
from nearkin.live.state import ServingState
from nearkin.pipeline.boost_groups import boost_groups
from nearkin.pipeline.callers_list import CallersList
from nearkin.pipeline.merge import CANDIDATES
from nearkin.pipeline.pipeline import HEAD, TAIL, Pipeline
from nearkin.pipeline.shelves import ShelfConfig, Shelves
from nearkin.query.query import Query
from nearkin.query.request import Basis, Request
from nearkin.query.scored import Scored
from nearkin.query.user_embedding import UserEmbedding
from nearkin.query.user_state import UserState
from nearkin.retrievers.boosted import BoostedRetriever
from nearkin.rules.boosts import BoostRule
from nearkin.rules.cap import CapRule
from nearkin.rules.dislikes import DislikeRule
from nearkin.rules.diversity import DiversityRule
from nearkin.rules.rule import Rule

# How strongly the items that are like a disliked one are lowered: see `DislikeRule`.
_AVERSION = 0.7
_AVERSION_OF_PROBABILITIES = 2.0  # a ranker's scores lie further apart
_HEAD_WITH_DISLIKES = 300  # so that there are items to rise when others are lowered


class Prepared(NamedTuple):
    """A checked request with all that is needed to compute a page of its list."""

    request: Request
    query: Query
    pipeline: Pipeline
    source: Basis
    placed_by: Callable[[int], tuple[str, ...]] | None = None  # a placement's rules, for an item
    corrected_query: str = ""
    head: Scored | None = None  # set if the head was computed in a batch of requests
    callers_list: CallersList | None = None

    def page(self, offset: int, k: int) -> Scored:
        return self.pipeline.page(self.query, offset, k, self.head)


def prepare(
    shelves: Shelves,
    request: Request,
    user: UserState,
    *,
    personal: bool = True,
    within: Mask | None = None,
    groups: dict[float, Mask] | None = None,
) -> Prepared:
    """Build the query and the pipeline for a request, without computing the list yet.

    Raises `InputError` for a request that cannot be answered. Unless `personal` is true, the user's
    events only keep items out of the list. A placement gives its filter as `within`, and its boosts
    together with the request's as `groups`.
    """
    state = shelves.state
    if request.history:
        user = user.with_session(state.items.rows(request.history))
    embedding = UserEmbedding(state.space, user)
    is_about_history = request.shelf and request.history  # as a basket, or the seeds of "similar"
    if personal or is_about_history:
        config = shelves.config(request, embedding)
    else:
        config = shelves.config(request, UserEmbedding(state.space, state.users.as_trained(-1)))
    context = state.model.contexts.resolve(request.context, request.segment)
    query = Query(state.space, user, embedding, _unfiltered(state, request, user, config), context)
    wanted = _filtered(state, request, config, within)
    if wanted is not None:
        query = query.filtered(wanted)
    if groups is None:
        groups = boost_groups(state.items, request.boosts) if request.boosts else {}
    pipeline = _with_rules(state, request, user, config, groups)
    return Prepared(request, query, pipeline, config.source, corrected_query=config.corrected_query)


def _filtered(
    state: ServingState, request: Request, config: ShelfConfig, within: Mask | None
) -> Mask | None:
    """The items that the shelf holds and the request asks for. None if that is all of them."""
    items = state.items
    masks = [config.only, within]
    if request.filter is not None:
        masks.append(items.allowed(request.filter))
    if request.only is not None:
        named = np.zeros(len(items), bool)
        named[items.rows(request.only)] = True
        masks.append(named)
    given = [mask for mask in masks if mask is not None]
    return reduce(np.logical_and, given) if given else None


def _unfiltered(
    state: ServingState, request: Request, user: UserState, config: ShelfConfig
) -> Mask:
    """The eligible items before any filter: shown, and not excluded, seen or disliked.

    Seen items stay if the shelf, or else the request, or else the model, says `include_seen`.
    """
    items = state.items
    eligible = items.shown.copy()
    if request.exclude:
        eligible[items.rows(request.exclude)] = False

    choices = config.include_seen, request.include_seen, state.model.include_seen
    include_seen = next(choice for choice in choices if choice is not None)
    if not include_seen:
        eligible[user.owned.items] = False
        eligible[user.passed] = False
    if config.excludes_history or not include_seen:
        eligible[user.session] = False
    eligible[user.disliked] = False
    return eligible


def _with_rules(
    state: ServingState,
    request: Request,
    user: UserState,
    config: ShelfConfig,
    groups: dict[float, Mask],
) -> Pipeline:
    """The shelf's pipeline plus the request's rules: boosts, dislikes, cap and diversity."""
    pipeline = config.pipeline
    rules: list[Rule] = []
    lowers_disliked = config.lowers_disliked and len(user.disliked)
    if lowers_disliked:
        pipeline = replace(pipeline, head_size=_HEAD_WITH_DISLIKES)
    if groups.keys() - {1.0}:
        pipeline = _retrieving_boosted(pipeline, groups)
        head_size = CANDIDATES if pipeline.ranker else max(pipeline.head_size, HEAD)
        rules.append(BoostRule(groups, depths=(head_size, *TAIL)))
    if lowers_disliked:
        rules.append(DislikeRule(_AVERSION_OF_PROBABILITIES if pipeline.ranker else _AVERSION))
    if request.cap is not None:
        state.items.attributes.require(request.cap.attribute)
        rules.append(CapRule(state.items.attributes, request.cap))
    if request.diversity:
        rules.append(DiversityRule(request.diversity))
    return pipeline.with_rules(rules)


def _retrieving_boosted(pipeline: Pipeline, groups: dict[float, Mask]) -> Pipeline:
    """Make retrieval heed the boosts, so that boosted items are among the candidates."""
    for_ranker = BoostedRetriever(pipeline.first_stage, groups, explains=False)
    return replace(
        pipeline,
        first_stage=BoostedRetriever(pipeline.first_stage, groups),
        retrievers=[*pipeline.retrievers, for_ranker],
    )
