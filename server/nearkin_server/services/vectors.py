"""Answers the `GetVectors` RPC, which streams the embeddings of users and items to a client."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

from nearkin.arrays import Floats
from nearkin.errors import InputError
from nearkin_proto.v1 import recommender_pb2 as pb
from nearkin_server.services import parsing
from nearkin_server.serving.loading import Served

_VECTORS_PER_REPLY = 128  # of users, and as many of items


@dataclass(frozen=True)
class VectorSelection:
    """The users and items whose vectors a request asks for."""

    users: list[str] | None  # None for all
    items: list[str] | None
    tastes: bool  # for users, give the vectors that `SimilarUsers` compares instead

    @classmethod
    def of(cls, message: pb.GetVectorsRequest) -> Self:
        users = _named("users", parsing.ids("users", message.users), message.all_users)
        items = _named("items", parsing.ids("items", message.items), message.all_items)
        if users == [] and items == []:
            raise InputError(
                "users and items are both empty. Name those whose vectors you want, or set "
                "all_users or all_items."
            )
        return cls(users, items, message.tastes)

    @property
    def is_large(self) -> bool:
        """Whether the request belongs in the bulk queue, where it does not delay small ones."""
        if self.users is None or self.items is None or self.tastes:
            return True
        return len(self.users) + len(self.items) > _VECTORS_PER_REPLY

    def replies(self, served: Served) -> list[Callable[[], pb.GetVectorsResponse]]:
        """One function for each reply of the stream, which builds that reply.

        The caller queues them one by one, so that other requests are answered in between.
        """
        recommender = served.recommender
        users = recommender.state.user_ids() if self.users is None else self.users
        items = recommender.items.all_ids().to_pylist() if self.items is None else self.items
        starts = range(0, max(len(users), len(items), 1), _VECTORS_PER_REPLY)
        parts = (slice(start, start + _VECTORS_PER_REPLY) for start in starts)
        return [partial(self._reply, served, users[part], items[part]) for part in parts]

    def _reply(self, served: Served, users: list[str], items: list[str]) -> pb.GetVectorsResponse:
        recommender = served.recommender
        reply = pb.GetVectorsResponse(version=served.version, space=served.manifest.space)
        if users:
            vectors_of = recommender.user_tastes if self.tastes else recommender.user_vectors
            known, vectors = vectors_of(users)
            for user, values in zip(known, _encoded(vectors), strict=True):
                reply.users.add(id=user).MergeFromString(values)
        if items:
            known, vectors, biases = recommender.item_vectors(items)
            for item, values, bias in zip(known, _encoded(vectors), biases.tolist(), strict=True):
                reply.items.add(id=item, bias=bias).MergeFromString(values)
        return reply


def _encoded(vectors: Floats) -> list[bytes]:
    """Each row as a serialized `Vector` with only its values, without a Python float for each.

    On the wire, a list of floats is a header and then their little-endian bytes.
    """
    rows = vectors.astype("<f4", copy=False)
    if not rows.size:
        return [b""] * len(rows)
    of_zeros = pb.Vector(values=[0.0] * rows.shape[1]).SerializeToString()
    header = of_zeros[: -rows[0].nbytes]
    return [header + row.tobytes() for row in rows]


def _named(field: str, ids: list[str], wants_all: bool) -> list[str] | None:
    if wants_all and ids:
        raise InputError(f"{field} names some, and all_{field} asks for all. Give only one.")
    return None if wants_all else ids
