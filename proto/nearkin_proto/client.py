"""A client for a nearkin server."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import IO, Self

import grpc

from nearkin_proto.v1 import models_pb2 as models
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_proto.v1.models_pb2_grpc import ModelsStub
from nearkin_proto.v1.recommender_pb2_grpc import RecommenderStub

_CHUNK = 1 << 20


class Client:
    """Calls one model of a server. Replies are protobuf messages; errors are `grpc.RpcError`."""

    def __init__(self, address: str = "127.0.0.1:50051", model: str = "default") -> None:
        self.model = model
        self._channel = grpc.insecure_channel(address)
        self.recommender = RecommenderStub(self._channel)
        self.models = ModelsStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def recommend(
        self,
        user: str = "",
        k: int = 10,
        *,
        history: Sequence[str] = (),
        exclude: Sequence[str] = (),
        only: Sequence[str] | None = None,
        filter: pb.Filter | None = None,
        include_seen: bool | None = None,
        explain: bool = False,
        diversity: float = 0.0,
        cap: tuple[str, int] | None = None,
    ) -> pb.RecommendResponse:
        """The best k items for a user, for an anonymous `history`, or for both together."""
        request = pb.RecommendRequest(
            model=self.model,
            user=user,
            k=k,
            history=_ids(history),
            exclude=_ids(exclude),
            only=_only(only),
            filter=filter,
            include_seen=include_seen,
            explain=explain,
            diversity=diversity,
            cap=None if cap is None else pb.Cap(attribute=cap[0], most=cap[1]),
        )
        return self.recommender.Recommend(request)

    def recommend_batch(
        self, requests: Iterable[str | pb.RecommendRequest], k: int = 10
    ) -> Iterator[pb.RecommendResponse]:
        """A reply for each request, in order. A user's id stands for their best k items."""
        each = (pb.RecommendRequest(user=r, k=k) if isinstance(r, str) else r for r in requests)
        batch = pb.RecommendBatchRequest(model=self.model, requests=each)
        return self.recommender.RecommendBatch(batch)

    def similar_items(
        self,
        item: str,
        k: int = 10,
        *,
        exclude: Sequence[str] = (),
        only: Sequence[str] | None = None,
        filter: pb.Filter | None = None,
    ) -> pb.SimilarItemsResponse:
        request = pb.SimilarItemsRequest(
            model=self.model, item=item, k=k, exclude=_ids(exclude), only=_only(only), filter=filter
        )
        return self.recommender.SimilarItems(request)

    def score(
        self, user: str, items: Sequence[str], *, history: Sequence[str] = ()
    ) -> pb.ScoreResponse:
        return self.recommender.Score(
            pb.ScoreRequest(model=self.model, user=user, items=_ids(items), history=_ids(history))
        )

    def get_vectors(
        self, *, users: Sequence[str] = (), items: Sequence[str] = ()
    ) -> pb.GetVectorsResponse:
        """The vectors of those that the model knows, gathered into one message."""
        request = pb.GetVectorsRequest(model=self.model, users=_ids(users), items=_ids(items))
        gathered = pb.GetVectorsResponse()
        for part in self.recommender.GetVectors(request):
            gathered.MergeFrom(part)
        return gathered

    def record_events(self, events: Iterable[pb.Event]) -> pb.RecordEventsResponse:
        """Store all of the events or none. `messages.event` makes one."""
        request = pb.RecordEventsRequest(model=self.model, events=events)
        return self.recommender.RecordEvents(request)

    def upsert_items(self, items: Iterable[pb.Item]) -> None:
        """Add, change, hide or show items. `messages.item` makes one."""
        self.recommender.UpsertItems(pb.UpsertItemsRequest(model=self.model, items=items))

    def delete_user(self, user: str) -> pb.DeleteUserResponse:
        return self.recommender.DeleteUser(pb.DeleteUserRequest(model=self.model, user=user))

    def upload(self, path: str | PathLike[str]) -> str:
        """Send a file, and return the name by which `train` finds it."""
        with Path(path).open("rb") as file:
            return self.models.Upload(_chunks(Path(path).name, file)).data

    def train(
        self,
        data: str,
        method: str = "",
        *,
        options: Mapping[str, object] | None = None,
        items: str = "",
        reading: Mapping[str, object] | None = None,
        transforms: Mapping[str, Mapping[str, object]] | None = None,
        index: str | None = None,
        index_options: Mapping[str, object] | None = None,
        include_seen: bool = False,
        seed: int = 0,
        force: bool = False,
        progress: Callable[[models.Job], object] = lambda job: None,
    ) -> models.Job:
        """Train on what `upload` returned, or on a path that the server allows, and wait."""
        request = models.TrainRequest(
            model=self.model,
            data=data,
            items=items,
            method=method,
            options=_as_text(options),
            reading=_as_text(reading),
            transforms=[_choice(*step) for step in (transforms or {}).items()],
            index=None if index is None else _choice(index, index_options),
            include_seen=include_seen,
            seed=seed,
            force=force,
        )
        for job in self.models.Train(request):
            progress(job)
        return job

    def get_job(self, id: str) -> models.Job:
        return self.models.GetJob(models.GetJobRequest(id=id))

    def cancel_job(self, id: str) -> models.Job:
        return self.models.CancelJob(models.CancelJobRequest(id=id))

    def list_models(self) -> list[models.Model]:
        return list(self.models.ListModels(models.ListModelsRequest()).models)

    def list_methods(self) -> models.ListMethodsResponse:
        return self.models.ListMethods(models.ListMethodsRequest())

    def promote(self, version: int) -> models.Model:
        return self.models.Promote(models.PromoteRequest(model=self.model, version=version))

    def rollback(self) -> models.Model:
        return self.models.Rollback(models.RollbackRequest(model=self.model))


def _ids(ids: Sequence[str]) -> Sequence[str]:
    """A lone id is a sequence too, which protobuf would split into its letters."""
    return [ids] if isinstance(ids, str) else ids


def _only(ids: Sequence[str] | None) -> Sequence[str]:
    """On the wire an empty list allows every item, so "none" travels as an id that no item has."""
    return () if ids is None else _ids(ids) or [""]


def _chunks(name: str, file: IO[bytes]) -> Iterator[models.UploadRequest]:
    yield models.UploadRequest(name=name)
    while chunk := file.read(_CHUNK):
        yield models.UploadRequest(chunk=chunk)


def _choice(name: str, options: Mapping[str, object] | None) -> models.Choice:
    return models.Choice(name=name, options=_as_text(options))


def _as_text(options: Mapping[str, object] | None) -> dict[str, str]:
    def text(value: object) -> str:
        if isinstance(value, Mapping):
            return ",".join(f"{name}={number}" for name, number in value.items())
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    return {name: text(value) for name, value in (options or {}).items() if value is not None}
