"""The service `nearkin.v1.Recommender`."""

from collections.abc import AsyncIterator, Sequence
from functools import partial

from nearkin.arrays import Floats
from nearkin.errors import InputError
from nearkin.events.checks import check_id, check_kinds
from nearkin.ranking.recommender import Recommender
from nearkin.ranking.request import Basis, Recommendations, Request
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.services import parsing
from nearkin_server.serving.live_model import Served
from nearkin_server.serving.live_models import LiveModels

_REQUESTS_PER_TURN = 64  # single requests get their turn between the parts of a batch
_VECTORS_PER_REPLY = 128
_SOURCES = {
    Basis.TRAINED: pb.SOURCE_TRAINED,
    Basis.FOLDED_IN: pb.SOURCE_FOLDED_IN,
    Basis.POPULAR: pb.SOURCE_POPULAR,
}


class RecommenderService:
    descriptor = pb.DESCRIPTOR.services_by_name["Recommender"]

    def __init__(self, models: LiveModels) -> None:
        self._models, self._ranking = models, models.ranking

    async def recommend(self, message: pb.RecommendRequest) -> pb.RecommendResponse:
        served = await self._admitted(message.model)
        request = parsing.recommend_request(message)
        return _reply(await self._ranking.batched(served.recommender.recommend, request), served)

    async def recommend_batch(
        self, message: pb.RecommendBatchRequest
    ) -> AsyncIterator[pb.RecommendResponse]:
        served = await self._admitted(message.model)
        requests = parsing.batch_requests(message)
        await self._ranking.run(partial(_check_all, served.recommender, requests))
        for start in range(0, len(requests), _REQUESTS_PER_TURN):
            part = requests[start : start + _REQUESTS_PER_TURN]
            for answer in await self._ranking.run(partial(served.recommender.recommend, part)):
                yield _reply(answer, served)

    async def similar_items(self, message: pb.SimilarItemsRequest) -> pb.SimilarItemsResponse:
        served = await self._admitted(message.model)
        check_id("item", message.item)
        request = parsing.similar_request(message)
        similar = partial(served.recommender.similar, [message.item], request)
        [answer] = await self._ranking.run(similar)
        return pb.SimilarItemsResponse(items=_items(answer), version=served.version)

    async def score(self, message: pb.ScoreRequest) -> pb.ScoreResponse:
        served = await self._admitted(message.model)
        user = parsing.one_id("user", message.user) or None
        items = parsing.ids("items", message.items)
        history = parsing.ids("history", message.history)
        answer = await self._ranking.run(partial(served.recommender.score, user, items, history))
        return pb.ScoreResponse(
            items=_items(answer), version=served.version, source=_SOURCES[answer.source]
        )

    async def get_vectors(
        self, message: pb.GetVectorsRequest
    ) -> AsyncIterator[pb.GetVectorsResponse]:
        served = await self._admitted(message.model)
        users, items = parsing.ids("users", message.users), parsing.ids("items", message.items)
        if not users and not items:
            raise InputError("users and items are both empty. Name those whose vectors you want.")

        def reply(part: slice) -> pb.GetVectorsResponse:
            return pb.GetVectorsResponse(
                users=_vectors(*served.recommender.user_vectors(users[part])),
                items=_vectors(*served.recommender.item_vectors(items[part])[:2]),
                version=served.version,
            )

        for start in range(0, max(len(users), len(items)), _VECTORS_PER_REPLY):
            yield await self._ranking.run(partial(reply, slice(start, start + _VECTORS_PER_REPLY)))

    async def record_events(self, message: pb.RecordEventsRequest) -> pb.RecordEventsResponse:
        log, events = self._models[message.model].log, parsing.events(message.events)
        recorded = await self._models.write(partial(log.record, events))
        return pb.RecordEventsResponse(recorded=recorded, duplicates=len(events) - recorded)

    async def upsert_items(self, message: pb.UpsertItemsRequest) -> pb.UpsertItemsResponse:
        model, changes = self._models[message.model], parsing.item_changes(message.items)
        if model.served is not None:
            check_kinds(changes, model.served.recommender.servable.catalog)
        await self._models.write(partial(model.log.upsert, changes))
        return pb.UpsertItemsResponse()

    async def delete_user(self, message: pb.DeleteUserRequest) -> pb.DeleteUserResponse:
        log = self._models[message.model].log
        erased = await self._models.write(partial(log.delete_user, message.user))
        return pb.DeleteUserResponse(events_erased=erased)

    async def _admitted(self, model: str) -> Served:
        served = await self._models[model].current()
        self._ranking.admit()
        return served


def _check_all(recommender: Recommender, requests: Sequence[Request]) -> None:
    """Refuse a batch before any of it is answered."""
    for place, request in enumerate(requests):
        try:
            recommender.check(request)
        except InputError as error:
            raise InputError(f"In requests[{place}]: {error}") from None


def _reply(answer: Recommendations, served: Served) -> pb.RecommendResponse:
    return pb.RecommendResponse(
        items=_items(answer), version=served.version, source=_SOURCES[answer.source]
    )


def _items(answer: Recommendations) -> list[pb.ScoredItem]:
    reasons = answer.because or [()] * len(answer)
    return [
        pb.ScoredItem(id=item, score=score, because=because)
        for item, score, because in zip(answer.items, answer.scores, reasons, strict=True)
    ]


def _vectors(ids: Sequence[str], vectors: Floats) -> list[pb.Vector]:
    return [pb.Vector(id=id, values=row) for id, row in zip(ids, vectors.tolist(), strict=True)]
