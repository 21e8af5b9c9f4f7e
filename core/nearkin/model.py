"""`Model`, the Python API of a trained model. It turns calls into the recommender's requests."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from nearkin.data.candidate_list import CandidateList
from nearkin.data.updates import NOTHING, Updates
from nearkin.manifest import Manifest
from nearkin.pipeline.recommender import Recommender
from nearkin.placements.placements import NO_PLACEMENTS, Placements
from nearkin.query.filters import Filter
from nearkin.query.request import Recommendations, Request
from nearkin.trained.model import TrainedModel


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Arrays that can be served, and the manifest that describes them."""

    trained: TrainedModel
    manifest: Manifest
    _: KW_ONLY
    updates: Updates = NOTHING  # since it was trained
    placements: Placements = NO_PLACEMENTS  # the stored model's, when this version was loaded

    def __repr__(self) -> str:
        data = self.manifest.data
        return f"Model({self.manifest.method}, {data.users} users, {data.items} items)"

    @cached_property
    def recommender(self) -> Recommender:
        return Recommender.of(self.trained, self.updates)

    def recommend(
        self,
        user: str | int | None = None,
        k: int | None = None,
        *,
        placement: str = "",
        **request: Any,
    ) -> Recommendations:
        """The user's best k items. An unknown user gets popular ones, and `source` says so.

        `placement` names a stored placement, which supplies the settings that the call lacks.
        Without a placement, `k` is 10 by default.

        Also takes `history`, `exclude`, `only`, `filter`, `include_seen`, `explain`, `diversity`,
        `cap`, `query`, `prefix`, `offset`, `boosts`, `shelf`, `context`, `segment`, `vector` and
        `attributes`.

        `candidates` is a list of your own to put in a better order: ids, or a mapping from each id
        to its values, as in {"a": {"price": 9.5}}. Without a `k`, all of them come back.
        """
        request = _with_text_ids(request)
        if request.get("candidates"):
            request["k"] = len(request["candidates"])
        asked = Request(None if user is None else str(user), **request)
        asked = self.placements.applied(asked, placement, k=k)
        return self.recommender.recommend([asked])[0]

    def similar(
        self, item: str | int | None = None, k: int = 10, **request: Any
    ) -> Recommendations:
        """The k items most like this one, or like a `vector`. Takes the filters of `recommend`."""
        asked = Request(k=k, **_with_text_ids(request))
        return self.recommender.similar_to(None if item is None else str(item), asked)

    def audience(
        self,
        item: str | int,
        k: int = 10,
        *,
        include_seen: bool = False,
        filter: Filter | None = None,
    ) -> Recommendations:
        """The k users most likely to take an item next. The result's `items` are user ids.

        `filter` is on the users' attributes.
        """
        return self.recommender.audience(str(item), k, include_seen=include_seen, filter=filter)

    def similar_users(
        self, users: str | int | Sequence[str | int], k: int = 10, *, filter: Filter | None = None
    ) -> Recommendations:
        """The k users most like one user, or like a group. The result's `items` are user ids.

        `filter` is on the users' attributes.
        """
        seeds = _as_ids(users) if isinstance(users, Iterable) else [str(users)]
        return self.recommender.similar_users(seeds, k, filter)

    def user_attributes(self, user: str | int) -> dict[str, Any]:
        """What the users table and the upserts say of a user. Empty for an unknown one."""
        [user] = self.recommender.id_normalizer.users([str(user)])
        return self.recommender.state.users.attributes.values(user)


def _with_text_ids(request: dict[str, Any]) -> dict[str, Any]:
    """Convert a request's ids and context to text, since a data frame may have had numbers."""
    lists = {
        name: _as_ids(request[name])
        for name in ("history", "exclude", "only", "attributes")
        if request.get(name) is not None
    }
    given = request.get("context") or {}
    context = {str(name): str(value) for name, value in given.items() if value is not None}
    if request.get("candidates") is not None:
        request = request | {"candidates": _as_candidates(request["candidates"])}
    return request | lists | {"context": context}


def _as_candidates(given: Sequence[object] | Mapping[object, Mapping[str, float]]) -> CandidateList:
    if isinstance(given, Mapping):
        return CandidateList.of(_as_ids(list(given)), list(given.values()))
    return CandidateList.of(_as_ids(given), ())


def _as_ids(given: str | Sequence[object]) -> list[str]:
    return [given] if isinstance(given, str) else [str(item) for item in given]
