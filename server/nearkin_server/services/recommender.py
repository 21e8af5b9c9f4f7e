"""The handlers of `nearkin.v1.Recommender`: recommendations, look-ups, and writes to the log.

A handler parses its message, queues the work for core, and builds the reply. Large requests go to
the `bulk` queue, so that they do not delay the small ones in the `ranking` queue.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from google.protobuf.json_format import ParseDict

from nearkin.errors import InputError
from nearkin.events.checks import check_id, check_kinds
from nearkin.pipeline.user_records import checked_user_changes, user_record
from nearkin.query.filters import All, AnyOf, Filter, Not, OneOf
from nearkin.query.request import Basis, Recommendations, Request
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.access.callers import current_caller
from nearkin_server.access.keys import Role
from nearkin_server.large_messages import converted
from nearkin_server.services import catalogue, parsing
from nearkin_server.services.placements import placed
from nearkin_server.services.vectors import VectorSelection
from nearkin_server.serving.arms import Route, route_of
from nearkin_server.serving.batch_queue import BatchQueue
from nearkin_server.serving.live_model import LiveModel
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.serving.loading import Served
from nearkin_server.serving.turns import in_turns

_LONG_LIST = 100
_MANY_IDS = 500
_IDS_A_CONDITION = 50
_FEW_BOOSTS = 3
_SOURCES = {
    Basis.TRAINED: pb.SOURCE_TRAINED,
    Basis.FOLDED_IN: pb.SOURCE_FOLDED_IN,
    Basis.POPULAR: pb.SOURCE_POPULAR,
}
_Listing = TypeVar("_Listing", pb.RecommendResponse, pb.SimilarItemsResponse, pb.ScoreResponse)
_Routed = tuple[Route, Request]
_Answered = tuple[pb.RecommendResponse, Recommendations, Route]


class RecommenderService:
    descriptor = pb.DESCRIPTOR.services_by_name["Recommender"]

    def __init__(self, models: LiveModels) -> None:
        self._models = models

    async def recommend(self, message: pb.RecommendRequest) -> pb.RecommendResponse:
        request = await converted(parsing.recommend_request, message)
        model = await self._models.named(message.model)
        live = await model.up_to_date()
        is_token = _is_token()
        request = placed(model.placements, request, message, is_token=is_token)
        route = route_of(live, model.arms, request, message.visitor)
        answer = await self._queue(_is_large(request)).batched(route.rank, request)
        return _finished(_reply(request, answer, route.served), answer, route, model, is_token)

    async def recommend_batch(
        self, message: pb.RecommendBatchRequest
    ) -> AsyncIterator[pb.RecommendResponse]:
        requests = await converted(parsing.batch_requests, message)
        model = await self._models.named(message.model)
        live = await model.up_to_date()
        arms = model.arms
        placements = model.placements
        is_token = _is_token()
        queue = self._queue(is_large=True)

        def routed(request: Request, one: pb.RecommendRequest) -> _Routed:
            request = placed(placements, request, one, is_token=is_token)
            return route_of(live, arms, request, one.visitor), request

        checked = await asyncio.to_thread(_checked, routed, requests, message.requests)
        answered = partial(_answered_apart, []) if message.distinct else _answered
        async for part in in_turns(queue, answered, checked, lambda one: _is_large(one[1])):
            for reply, answer, route in part:
                yield _finished(reply, answer, route, model, is_token)

    async def similar_items(self, message: pb.SimilarItemsRequest) -> pb.SimilarItemsResponse:
        if message.item or not message.vector:
            check_id("item", message.item)
        request = await converted(parsing.similar_request, message)
        served, queue = await self._admitted(message.model, _is_large(request))
        answer = await queue.run(partial(served.recommender.similar_to, message.item, request))
        space = served.manifest.space if request.vector else ""
        return _with_items(pb.SimilarItemsResponse(version=served.version, space=space), answer)

    async def audience(self, message: pb.AudienceRequest) -> pb.AudienceResponse:
        check_id("item", message.item)
        k = parsing.checked_k(message.k, parsing.LONGEST_LIST)
        filter = await converted(parsing.user_filter, message)
        served, queue = await self._admitted(message.model, is_large=True)

        def reply() -> pb.AudienceResponse:
            answer = served.recommender.audience(
                message.item, k, include_seen=message.include_seen, filter=filter
            )
            return _users_reply(answer, served)

        return await queue.run(reply)

    async def similar_users(self, message: pb.SimilarUsersRequest) -> pb.AudienceResponse:
        k = parsing.checked_k(message.k, parsing.LONGEST_LIST)
        filter = await converted(parsing.user_filter, message)
        served, queue = await self._admitted(message.model, is_large=True)

        def reply() -> pb.AudienceResponse:
            seeds = parsing.ids("users", message.users)
            return _users_reply(served.recommender.similar_users(seeds, k, filter), served)

        return await queue.run(reply)

    async def score(self, message: pb.ScoreRequest) -> pb.ScoreResponse:
        is_large = len(message.items) + len(message.history) > _MANY_IDS
        served, queue = await self._admitted(message.model, is_large)

        def reply() -> pb.ScoreResponse:
            user = parsing.one_id("user", message.user) or None
            items = parsing.ids("items", message.items)
            answer = served.recommender.score(user, items, parsing.ids("history", message.history))
            source = _SOURCES[answer.source]
            return _with_items(pb.ScoreResponse(version=served.version, source=source), answer)

        return await queue.run(reply)

    async def get_vectors(
        self, message: pb.GetVectorsRequest
    ) -> AsyncIterator[pb.GetVectorsResponse]:
        selection = VectorSelection.of(message)
        served, queue = await self._admitted(message.model, selection.is_large)
        for reply in await queue.run(partial(selection.replies, served)):
            yield await queue.run(reply)

    async def get_items(self, message: pb.GetItemsRequest) -> pb.GetItemsResponse:
        served, queue = await self._admitted(message.model, len(message.items) > _LONG_LIST)
        return await queue.run(partial(catalogue.get_items, message, served))

    async def list_items(self, message: pb.ListItemsRequest) -> pb.ListItemsResponse:
        served, queue = await self._admitted(message.model, is_large=True)
        return await queue.run(partial(catalogue.list_items, message, served))

    async def record_events(self, message: pb.RecordEventsRequest) -> pb.RecordEventsResponse:
        model = await self._models.named(message.model)
        events = await converted(parsing.events, message)
        caller = current_caller.get()
        if caller is not None and caller.role is Role.USER:
            live = await model.up_to_date()
            events = caller.own_events(events, live.recommender.trained.weighting)

        def record() -> pb.RecordEventsResponse:
            served = model.served
            spelled = served.recommender.id_normalizer.events(events) if served else events
            recorded = model.log.record(spelled)
            reply = pb.RecordEventsResponse(recorded=recorded, duplicates=len(events) - recorded)
            if served:
                weighting = served.recommender.trained.weighting
                reply.untrained_events = weighting.count_untrained(events)
            return reply

        return await self._models.write(model, record)

    async def upsert_items(self, message: pb.UpsertItemsRequest) -> pb.UpsertItemsResponse:
        model = await self._models.named(message.model)
        changes = await converted(parsing.item_changes, message)

        def upsert() -> pb.UpsertItemsResponse:
            served = model.served
            if served is None:
                model.log.upsert(changes)
                return pb.UpsertItemsResponse()
            catalog = served.recommender.trained.catalog
            read = [catalog.as_read(change) for change in changes]
            check_kinds(read, catalog)
            spelled = served.recommender.id_normalizer.changes(read)
            model.log.upsert(spelled)
            new_ids = served.recommender.items.count_new(change.item for change in spelled)
            new_names = served.recommender.items.attributes.new_names(spelled)
            return pb.UpsertItemsResponse(new_ids=new_ids, new_attributes=new_names)

        return await self._models.write(model, upsert)

    async def upsert_users(self, message: pb.UpsertUsersRequest) -> pb.UpsertUsersResponse:
        model = await self._models.named(message.model)
        changes = await converted(parsing.user_changes, message)

        def upsert() -> pb.UpsertUsersResponse:
            served = model.served
            if served is None:
                model.log.upsert_users(changes)
                return pb.UpsertUsersResponse()
            read = checked_user_changes(changes, served.recommender.trained)
            model.log.upsert_users(read)
            new_names = served.recommender.state.user_attributes.new_names(read)
            return pb.UpsertUsersResponse(new_attributes=new_names)

        return await self._models.write(model, upsert)

    async def get_user(self, message: pb.GetUserRequest) -> pb.GetUserResponse:
        check_id("user", message.user)
        served, queue = await self._admitted(message.model, is_large=False)

        def reply() -> pb.GetUserResponse:
            record = user_record(served.recommender, message.user)
            return ParseDict(record._asdict(), pb.GetUserResponse(version=served.version))

        return await queue.run(reply)

    async def delete_user(self, message: pb.DeleteUserRequest) -> pb.DeleteUserResponse:
        model = await self._models.named(message.model)
        spelled = (
            model.served.recommender.id_normalizer.users([message.user]) if model.served else []
        )
        users = {message.user, *spelled}
        erased = await self._models.write(model, lambda: sum(map(model.log.delete_user, users)))
        return pb.DeleteUserResponse(events_erased=erased)

    async def merge_users(self, message: pb.MergeUsersRequest) -> pb.MergeUsersResponse:
        model = await self._models.named(message.model)
        ids = [message.source, message.target]
        if model.served:
            ids = model.served.recommender.id_normalizer.users(ids)
        is_new = await self._models.write(model, partial(model.log.merge_users, *ids))
        return pb.MergeUsersResponse(already_merged=not is_new)

    async def _admitted(self, model: str, is_large: bool) -> tuple[Served, BatchQueue]:
        """The model's up-to-date version, and the queue to use. Raises if that queue is full."""
        served = await (await self._models.named(model)).up_to_date()
        return served, self._queue(is_large)

    def _queue(self, is_large: bool) -> BatchQueue:
        queue = self._models.bulk if is_large else self._models.ranking
        queue.admit()
        return queue


def _is_token() -> bool:
    caller = current_caller.get()
    return caller is not None and caller.role is Role.USER


def _is_large(request: Request) -> bool:
    """Whether a request is costly enough to belong in the bulk queue."""
    named = len(request.history) + len(request.exclude) + len(request.only or ())
    named += len(request.candidates or ())
    named += _filter_size(request.filter)
    for boost in request.boosts:
        named += _filter_size(boost.filter)
    is_long = request.depth > _LONG_LIST or len(request.boosts) > _FEW_BOOSTS
    return is_long or named > _MANY_IDS


def _filter_size(filter: Filter | None) -> int:
    """The cost of a filter, as the number of ids in a request that would cost as much."""
    match filter:
        case None:
            return 0
        case All(parts) | AnyOf(parts):
            return sum(map(_filter_size, parts))
        case Not(inner):
            return _filter_size(inner)
    return _IDS_A_CONDITION + (len(filter.values) if isinstance(filter, OneOf) else 0)


def _checked(
    routed: Callable[[Request, pb.RecommendRequest], _Routed],
    requests: Iterable[Request],
    messages: Iterable[pb.RecommendRequest],
) -> list[_Routed]:
    """Route and check all of a batch's requests, so that a bad one fails before any is answered."""
    batch = []
    for place, (asked, message) in enumerate(zip(requests, messages, strict=True)):
        try:
            route, request = routed(asked, message)
            route.served.recommender.check(request)
        except InputError as error:
            raise type(error)(f"In requests[{place}]: {error}") from None
        batch.append((route, request))
    return batch


def _answered_apart(listed: list[str], part: list[_Routed]) -> list[_Answered]:
    """Answer the requests of a `distinct` batch in order, so that no item appears twice.

    Each request excludes the items in `listed`, and then adds its own items to `listed`.
    """
    answered = []
    for route, request in part:
        [answer] = route.rank([replace(request, exclude=[*request.exclude, *listed])])
        listed += answer.items
        answered.append((_reply(request, answer, route.served), answer, route))
    return answered


def _answered(part: list[_Routed]) -> list[_Answered]:
    """Answer requests with one batched call for each experiment arm, keeping their order."""
    ranks = {route.arm: route.rank for route, _ in part}
    answers = {
        arm: iter(rank([request for route, request in part if route.arm == arm]))
        for arm, rank in ranks.items()
    }
    in_order = ((next(answers[route.arm]), route, request) for route, request in part)
    return [
        (_reply(request, answer, route.served), answer, route)
        for answer, route, request in in_order
    ]


def _finished(
    reply: pb.RecommendResponse,
    answer: Recommendations,
    route: Route,
    model: LiveModel,
    is_token: bool,
) -> pb.RecommendResponse:
    """Add the names of the rules that applied, and log the impression if the route is logged."""
    if answer.rules and not is_token:  # a shop's rules, such as a boost by margin, are its secret
        for item, rules in zip(reply.items, answer.rules, strict=True):
            item.rules.extend(rules)
    if route.is_logged:
        shown = route.impression(answer)
        model.shown.add(shown)
        reply.request_id = shown.request_id
        reply.arm = route.arm
    return reply


def _reply(request: Request, answer: Recommendations, served: Served) -> pb.RecommendResponse:
    reply = pb.RecommendResponse(
        version=served.version,
        source=_SOURCES[answer.source],
        corrected_query=answer.corrected_query,
    )
    _with_items(reply, answer)
    if request.vector:
        reply.space = served.manifest.space
    if answer.missing_values:
        reply.missing_values = answer.missing_values
    return reply


def _with_items(reply: _Listing, answer: Recommendations) -> _Listing:
    """Add the answer's items to the reply, and return the reply.

    For a long list, adding in place is twice as fast as building messages and copying them.
    """
    add = reply.items.add
    for item, score in zip(answer.items, answer.scores, strict=True):
        add(id=item, score=score)
    for listed, because in zip(reply.items, answer.because or (), strict=False):
        listed.because.extend(because)
    for listed, description in zip(reply.items, answer.attributes or (), strict=False):
        catalogue.describe(listed, description)
    return reply


def _users_reply(answer: Recommendations, served: Served) -> pb.AudienceResponse:
    reply = pb.AudienceResponse(version=served.version)
    add = reply.users.add
    for user, score in zip(answer.items, answer.scores, strict=True):
        add(id=user, score=score)
    return reply
