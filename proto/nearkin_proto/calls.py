"""Builds each call of the clients as data, so that the blocking and the async client share it.

Each public function here becomes a method of both clients, which pass their own `model` first.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from nearkin_proto.messages import candidate, enumerated
from nearkin_proto.v1 import models_pb2 as models
from nearkin_proto.v1 import recommender_pb2 as pb

R = TypeVar("R", covariant=True)


@dataclass(frozen=True)
class Call(Generic[R]):
    method: str  # the RPC's name
    request: object
    # Turns a reply into the result. It is called for each reply of a stream, and the last counts.
    take: Callable[[Any], R] = field(default=lambda reply: reply)
    is_repeatable: bool = False  # whether this call may be retried, though its method may not


def recommend(
    model: str,
    user: str = "",
    k: int = 0,
    *,
    history: Sequence[str] = (),
    exclude: Sequence[str] = (),
    only: Sequence[str] | None = None,
    filter: pb.Filter | None = None,
    include_seen: bool | None = None,
    explain: bool = False,
    diversity: float = 0.0,
    cap: tuple[str, int] | None = None,
    query: str = "",
    prefix: bool = False,
    offset: int = 0,
    boosts: Iterable[pb.Boost | tuple[pb.Filter, float]] = (),
    visitor: str = "",
    shelf: str | pb.Shelf.ValueType = "",
    context: Mapping[str, str] | None = None,
    segment: str = "",
    vector: Iterable[float] = (),
    placement: str = "",
    attributes: Sequence[str] = (),
    candidates: Iterable[str | pb.Candidate]
    | Mapping[str, Mapping[str, float | None]]
    | None = None,
) -> Call[pb.RecommendResponse]:
    """The best k items for a user, for an anonymous `history`, or for both together.

    `k` is by default the `placement`'s, or else 10. Each item comes with the named `attributes`.
    `shelf` is "again", "trending", "new", "together" or "similar", for a list other than "for you".
    `context` has a value for some of the columns that training named, as in {"device": "phone"}.
    A `vector` ranks the items in the user's place.
    `candidates` is a list of your own to put in a better order: ids, or a mapping from each id to
    its values, as in {"a": {"price": 9.5}}. By default k is 10, or all of the candidates.
    """
    request = pb.RecommendRequest(
        model=model,
        user=user,
        k=k,
        history=_ids(history),
        exclude=_ids(exclude),
        only=_only(only),
        filter=filter,
        include_seen=include_seen,
        explain=explain,
        diversity=diversity,
        query=query,
        prefix=prefix,
        cap=None if cap is None else pb.Cap(attribute=cap[0], most=cap[1]),
        offset=offset,
        boosts=_boosts(boosts),
        visitor=visitor,
        shelf=enumerated(pb.Shelf, shelf),
        context=context,
        segment=segment,
        placement=placement,
        attributes=_ids(attributes),
        vector=vector,
        candidates=_candidates(candidates),
    )
    return Call("Recommend", request)


def recommend_batch(
    model: str,
    requests: Iterable[str | pb.RecommendRequest],
    k: int = 10,
    *,
    distinct: bool = False,
) -> Call[pb.RecommendResponse]:
    """A reply for each request, in order. A user's id stands for their best k items.

    With `distinct`, each list leaves out the items of those before it.
    """
    each = (pb.RecommendRequest(user=one, k=k) if isinstance(one, str) else one for one in requests)
    batch = pb.RecommendBatchRequest(model=model, requests=each, distinct=distinct)
    return Call("RecommendBatch", batch)


def similar_items(
    model: str,
    item: str = "",
    k: int = 10,
    *,
    exclude: Sequence[str] = (),
    only: Sequence[str] | None = None,
    filter: pb.Filter | None = None,
    offset: int = 0,
    boosts: Iterable[pb.Boost | tuple[pb.Filter, float]] = (),
    vector: Iterable[float] = (),
) -> Call[pb.SimilarItemsResponse]:
    """The k items most like one item, or else like a `vector`."""
    request = pb.SimilarItemsRequest(
        model=model,
        item=item,
        k=k,
        exclude=_ids(exclude),
        only=_only(only),
        filter=filter,
        offset=offset,
        boosts=_boosts(boosts),
        vector=vector,
    )
    return Call("SimilarItems", request)


def audience(
    model: str,
    item: str,
    k: int = 10,
    *,
    include_seen: bool = False,
    filter: pb.Filter | None = None,
) -> Call[pb.AudienceResponse]:
    """The k users most likely to take an item next. `filter` is on their attributes."""
    request = pb.AudienceRequest(
        model=model, item=item, k=k, include_seen=include_seen, filter=filter
    )
    return Call("Audience", request)


def similar_users(
    model: str, users: Sequence[str], k: int = 10, *, filter: pb.Filter | None = None
) -> Call[pb.AudienceResponse]:
    """The k users most like one user, or like a group. `filter` is on their attributes."""
    request = pb.SimilarUsersRequest(model=model, users=_ids(users), k=k, filter=filter)
    return Call("SimilarUsers", request)


def score(
    model: str, user: str, items: Sequence[str], *, history: Sequence[str] = ()
) -> Call[pb.ScoreResponse]:
    request = pb.ScoreRequest(model=model, user=user, items=_ids(items), history=_ids(history))
    return Call("Score", request)


def get_vectors(
    model: str,
    *,
    users: Sequence[str] = (),
    items: Sequence[str] = (),
    all_users: bool = False,
    all_items: bool = False,
    tastes: bool = False,
) -> Call[pb.GetVectorsResponse]:
    """The vectors of the named users and items that the model knows, in one message.

    With `tastes`, a user's vector is their taste, which `similar_users` compares.
    """
    request = pb.GetVectorsRequest(
        model=model,
        users=_ids(users),
        items=_ids(items),
        all_users=all_users,
        all_items=all_items,
        tastes=tastes,
    )
    gathered = pb.GetVectorsResponse()

    def gather(part: pb.GetVectorsResponse) -> pb.GetVectorsResponse:
        gathered.MergeFrom(part)
        return gathered

    return Call("GetVectors", request, gather)


def get_items(
    model: str, items: Sequence[str], *, attributes: Sequence[str] = ()
) -> Call[pb.GetItemsResponse]:
    """The named items that the model knows, with these attributes, or else with all."""
    request = pb.GetItemsRequest(model=model, items=_ids(items), attributes=_ids(attributes))
    return Call("GetItems", request)


def list_items(
    model: str,
    *,
    limit: int = 100,
    after: str = "",
    filter: pb.Filter | None = None,
    hidden: bool | None = None,
    attributes: Sequence[str] = (),
) -> Call[pb.ListItemsResponse]:
    """A page of the catalogue. For the next one, give the reply's `next` as `after`."""
    request = pb.ListItemsRequest(
        model=model,
        limit=limit,
        after=after,
        filter=filter,
        hidden=hidden,
        attributes=_ids(attributes),
    )
    return Call("ListItems", request)


def record_events(model: str, events: Iterable[pb.Event]) -> Call[pb.RecordEventsResponse]:
    """Store all of the events or none. If each has an id, the call may be retried."""
    request = pb.RecordEventsRequest(model=model, events=events)
    return Call("RecordEvents", request, is_repeatable=all(event.id for event in request.events))


def upsert_items(model: str, items: Iterable[pb.Item]) -> Call[pb.UpsertItemsResponse]:
    """Add, change, hide or show items. `messages.item` makes one."""
    return Call("UpsertItems", pb.UpsertItemsRequest(model=model, items=items))


def upsert_users(model: str, users: Iterable[pb.User]) -> Call[pb.UpsertUsersResponse]:
    """Set attributes of users, known or new. `messages.user` makes one."""
    return Call("UpsertUsers", pb.UpsertUsersRequest(model=model, users=users))


def get_user(model: str, user: str) -> Call[pb.GetUserResponse]:
    """A user's attributes and latest items."""
    return Call("GetUser", pb.GetUserRequest(model=model, user=user))


def delete_user(model: str, user: str) -> Call[pb.DeleteUserResponse]:
    return Call("DeleteUser", pb.DeleteUserRequest(model=model, user=user))


def merge_users(model: str, source: str, target: str) -> Call[pb.MergeUsersResponse]:
    """Give a member, `target`, all that was and will be recorded under a visitor's id."""
    return Call("MergeUsers", pb.MergeUsersRequest(model=model, source=source, target=target))


def train(
    model: str,
    data: str,
    method: str = "",
    *,
    options: Mapping[str, object] | None = None,
    items: str = "",
    users: str = "",
    reading: Mapping[str, object] | None = None,
    transforms: Mapping[str, Mapping[str, object]] | None = None,
    index: str | None = None,
    index_options: Mapping[str, object] | None = None,
    include_seen: bool = False,
    seed: int = 0,
    force: bool = False,
    settings: Mapping[str, object] | None = None,
    progress: Callable[[models.Job], object] = lambda job: None,
) -> Call[models.Job]:
    """Train on what `upload` returned, or on a path that the server allows, and wait."""
    request = models.TrainRequest(
        model=model,
        data=data,
        items=items,
        users=users,
        method=method,
        options=_as_text(options),
        reading=_as_text(reading),
        transforms=[_plugin_choice(*step) for step in (transforms or {}).items()],
        index=None if index is None else _plugin_choice(index, index_options),
        include_seen=include_seen,
        seed=seed,
        force=force,
        settings=_as_text(settings),
    )

    def report(job: models.Job) -> models.Job:
        progress(job)
        return job

    return Call("Train", request, report)


def get_job(model: str, id: str) -> Call[models.Job]:
    return Call("GetJob", models.GetJobRequest(id=id))


def cancel_job(model: str, id: str) -> Call[models.Job]:
    return Call("CancelJob", models.CancelJobRequest(id=id))


def list_models(model: str) -> Call[list[models.Model]]:
    return Call("ListModels", models.ListModelsRequest(), lambda reply: list(reply.models))


def list_methods(model: str) -> Call[models.ListMethodsResponse]:
    return Call("ListMethods", models.ListMethodsRequest())


def promote(model: str, version: int) -> Call[models.Model]:
    return Call("Promote", models.PromoteRequest(model=model, version=version))


def rollback(model: str, *, expected_version: int = 0) -> Call[models.Model]:
    """Return to the version that was live before; with `expected_version`, only from that one."""
    return Call("Rollback", models.RollbackRequest(model=model, expected_version=expected_version))


def delete_model(model: str, name: str) -> Call[models.DeleteModelResponse]:
    """Remove the model of this name for good, with its versions and its event log."""
    return Call("DeleteModel", models.DeleteModelRequest(model=name))


def start_experiment(
    model: str, name: str, arms: Mapping[Any, float], *, goal: str = ""
) -> Call[models.Experiment]:
    """Give percents of the traffic to "live", "popular" or versions, as in {"live": 90, 7: 10}."""
    request = models.StartExperimentRequest(model=model, name=name, goal=goal)
    for arm, share in arms.items():
        request.arms.add(name=str(arm), share=share)
    return Call("StartExperiment", request)


def get_experiment(model: str, name: str = "") -> Call[models.Experiment]:
    """The report of an experiment, by default the latest."""
    return Call("GetExperiment", models.GetExperimentRequest(model=model, name=name))


def stop_experiment(model: str, name: str = "", *, keep: str | int = "") -> Call[models.Experiment]:
    """Stop one, by default the latest. `keep` is "live", or a version's number to promote."""
    request = models.StopExperimentRequest(model=model, name=name, keep=str(keep))
    return Call("StopExperiment", request)


def set_placements(
    model: str, toml: str, *, expected_revision: str = "", check: bool = False
) -> Call[models.Placements]:
    """Replace all placements with those in this text. With `check`, only look for mistakes."""
    request = models.SetPlacementsRequest(
        model=model, toml=toml, expected_revision=expected_revision, check=check
    )
    return Call("SetPlacements", request)


def get_placements(model: str) -> Call[models.Placements]:
    return Call("GetPlacements", models.GetPlacementsRequest(model=model))


def get_placement_report(
    model: str, *, days: int = 0, goal: str = ""
) -> Call[models.PlacementReport]:
    """Each placement's lists, clicks, goals and value, in all and by day."""
    request = models.GetPlacementReportRequest(model=model, days=days, goal=goal)
    return Call("GetPlacementReport", request)


def _boosts(boosts: Iterable[pb.Boost | tuple[pb.Filter, float]]) -> list[pb.Boost]:
    return [
        pb.Boost(filter=boost[0], factor=boost[1]) if isinstance(boost, tuple) else boost
        for boost in boosts
    ]


def _ids(ids: Sequence[str]) -> Sequence[str]:
    """A lone id is a sequence too, which protobuf would split into its letters."""
    return [ids] if isinstance(ids, str) else ids


def _only(ids: Sequence[str] | None) -> Sequence[str]:
    """On the wire an empty list allows every item, so "none" travels as an id that no item has."""
    if ids is None:
        return ()
    return _ids(ids) or [""]


def _candidates(
    given: Iterable[str | pb.Candidate] | Mapping[str, Mapping[str, float | None]] | None,
) -> Sequence[pb.Candidate]:
    """On the wire an empty list is an absent one, so "none" travels as one empty id."""
    if given is None:
        return ()
    if isinstance(given, Mapping):
        listed = [candidate(id, values) for id, values in given.items()]
    else:
        entries = [given] if isinstance(given, str) else given
        listed = [one if isinstance(one, pb.Candidate) else candidate(one) for one in entries]
    return listed or [pb.Candidate()]


def _plugin_choice(name: str, options: Mapping[str, object] | None) -> models.Choice:
    return models.Choice(name=name, options=_as_text(options))


def _as_text(options: Mapping[str, object] | None) -> dict[str, str]:
    """The options as they would be typed on the command line. One that is None is left out."""

    def text(value: object) -> str:
        if isinstance(value, Mapping):
            return ",".join(f"{name}={number}" for name, number in value.items())
        return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)

    return {name: text(value) for name, value in (options or {}).items() if value is not None}
