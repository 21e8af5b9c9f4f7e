"""The handlers of `nearkin.v1.Recommender`: recommendations, look-ups, and writes to the log.

A handler parses its message, queues the work for core, and builds the reply. Large requests go to
the `bulk` queue, so that they do not delay the small ones in the `ranking` queue.
"""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from google.protobuf.json_format import ParseDict

from nearkin.events.checks import check_id, check_kinds
from nearkin.pipeline.user_records import checked_user_changes, user_record
from nearkin.query.request import Request
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.access.callers import Caller, current_caller
from nearkin_server.access.keys import Role
from nearkin_server.large_messages import converted
from nearkin_server.services import catalogue, parsing
from nearkin_server.services.batch_lists import Routed, answered_apart, answered_together, checked
from nearkin_server.services.placements import placed
from nearkin_server.services.replies import SOURCES, Answered, users_reply, with_items
from nearkin_server.services.request_size import LONG_LIST, MANY_IDS, is_large
from nearkin_server.services.vectors import VectorSelection
from nearkin_server.serving.arms import route_of
from nearkin_server.serving.batch_queue import BatchQueue
from nearkin_server.serving.live_models import LiveModels
from nearkin_server.serving.loading import Served
from nearkin_server.serving.turns import in_turns


class RecommenderService:
    descriptor = pb.DESCRIPTOR.services_by_name["Recommender"]

    def __init__(self, models: LiveModels) -> None:
        self._models = models

    async def recommend(self, message: pb.RecommendRequest) -> pb.RecommendResponse:
        request = await converted(parsing.recommend_request, message)
        model = await self._models.named(message.model)
        live = await model.up_to_date()
        is_token = _token_holder() is not None
        request = placed(model.placements, request, message, is_token=is_token)
        route = route_of(live, model.arms, request, message.visitor)
        answer = await self._queue(is_large(request)).batched(route.rank, request)
        return Answered.of(request, answer, route).finished(model, is_token=is_token)

    async def recommend_batch(
        self, message: pb.RecommendBatchRequest
    ) -> AsyncIterator[pb.RecommendResponse]:
        requests = await converted(parsing.batch_requests, message)
        model = await self._models.named(message.model)
        live = await model.up_to_date()
        arms = model.arms
        placements = model.placements
        is_token = _token_holder() is not None
        queue = self._queue(in_bulk=True)

        def route(request: Request, one: pb.RecommendRequest) -> Routed:
            request = placed(placements, request, one, is_token=is_token)
            return Routed(route_of(live, arms, request, one.visitor), request)

        batch = await asyncio.to_thread(checked, route, requests, message.requests)
        answer = partial(answered_apart, []) if message.distinct else answered_together
        async for part in in_turns(queue, answer, batch, lambda one: is_large(one.request)):
            for answered in part:
                yield answered.finished(model, is_token=is_token)

    async def similar_items(self, message: pb.SimilarItemsRequest) -> pb.SimilarItemsResponse:
        if message.item or not message.vector:
            check_id("item", message.item)
        request = await converted(parsing.similar_request, message)
        served, queue = await self._admitted(message.model, is_large(request))
        answer = await queue.run(partial(served.recommender.similar_to, message.item, request))
        space = served.manifest.space if request.vector else ""
        return with_items(pb.SimilarItemsResponse(version=served.version, space=space), answer)

    async def audience(self, message: pb.AudienceRequest) -> pb.AudienceResponse:
        check_id("item", message.item)
        k = parsing.checked_k(message.k, parsing.LONGEST_LIST)
        filter = await converted(parsing.optional_filter, message)
        served, queue = await self._admitted(message.model, in_bulk=True)

        def reply() -> pb.AudienceResponse:
            answer = served.recommender.audience(
                message.item, k, include_seen=message.include_seen, filter=filter
            )
            return users_reply(answer, served)

        return await queue.run(reply)

    async def similar_users(self, message: pb.SimilarUsersRequest) -> pb.AudienceResponse:
        k = parsing.checked_k(message.k, parsing.LONGEST_LIST)
        filter = await converted(parsing.optional_filter, message)
        served, queue = await self._admitted(message.model, in_bulk=True)

        def reply() -> pb.AudienceResponse:
            seeds = parsing.ids("users", message.users)
            return users_reply(served.recommender.similar_users(seeds, k, filter), served)

        return await queue.run(reply)

    async def score(self, message: pb.ScoreRequest) -> pb.ScoreResponse:
        in_bulk = len(message.items) + len(message.history) > MANY_IDS
        served, queue = await self._admitted(message.model, in_bulk)

        def reply() -> pb.ScoreResponse:
            user = parsing.one_id("user", message.user) or None
            items = parsing.ids("items", message.items)
            answer = served.recommender.score(user, items, parsing.ids("history", message.history))
            source = SOURCES[answer.source]
            return with_items(pb.ScoreResponse(version=served.version, source=source), answer)

        return await queue.run(reply)

    async def get_vectors(
        self, message: pb.GetVectorsRequest
    ) -> AsyncIterator[pb.GetVectorsResponse]:
        selection = VectorSelection.of(message)
        served, queue = await self._admitted(message.model, selection.is_large)
        for reply in await queue.run(partial(selection.replies, served)):
            yield await queue.run(reply)

    async def get_items(self, message: pb.GetItemsRequest) -> pb.GetItemsResponse:
        served, queue = await self._admitted(message.model, len(message.items) > LONG_LIST)
        return await queue.run(partial(catalogue.get_items, message, served))

    async def list_items(self, message: pb.ListItemsRequest) -> pb.ListItemsResponse:
        served, queue = await self._admitted(message.model, in_bulk=True)
        return await queue.run(partial(catalogue.list_items, message, served))

    async def record_events(self, message: pb.RecordEventsRequest) -> pb.RecordEventsResponse:
        model = await self._models.named(message.model)
        events = await converted(parsing.events, message)
        caller = _token_holder()
        if caller is not None:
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
        served, queue = await self._admitted(message.model, in_bulk=False)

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

    async def _admitted(self, model: str, in_bulk: bool) -> tuple[Served, BatchQueue]:
        """The model's up-to-date version, and the queue to use. Raises if that queue is full."""
        served = await (await self._models.named(model)).up_to_date()
        return served, self._queue(in_bulk)

    def _queue(self, in_bulk: bool) -> BatchQueue:
        queue = self._models.bulk if in_bulk else self._models.ranking
        queue.admit()
        return queue


def _token_holder() -> Caller | None:
    """The caller, if that is one user with a token of their own."""
    caller = current_caller.get()
    return caller if caller is not None and caller.role is Role.USER else None
