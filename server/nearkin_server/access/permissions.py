"""Decides which role (a user's token, the query key or the admin key) each RPC needs.

The gRPC interceptor and the HTTP guard both enforce it through `require`.
"""

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.descriptor_pb2 import MethodOptions

from nearkin_server.access.keys import Role
from nearkin_server.statuses import ForbiddenError, UnauthenticatedError

# The RPCs that a browser or an app may call with a token for one user.
_FOR_USERS = {
    f"nearkin.v1.Recommender.{name}"
    for name in ("Recommend", "RecommendBatch", "SimilarItems", "RecordEvents")
}


def role_needed(method: MethodDescriptor) -> Role:
    """The lowest role that may call a method.

    A few methods accept a user's token. Of the rest, those that the proto marks as free of side
    effects take the query key, and all others the admin key.
    """
    if method.full_name in _FOR_USERS:
        return Role.USER
    only_reads = method.GetOptions().idempotency_level == MethodOptions.NO_SIDE_EFFECTS
    return Role.QUERY if only_reads else Role.ADMIN


def require(needed: Role, role: Role) -> None:
    if role >= needed:
        return
    if role is Role.UNAUTHENTICATED:
        raise UnauthenticatedError(
            "The key is missing or wrong. Send it as `Authorization: Bearer KEY`."
        )
    if role is Role.USER:
        raise ForbiddenError(
            "A token is only for its user's lists and events, and for similar items. Use a key."
        )
    raise ForbiddenError("The query key may only read, and record events. Use the admin key.")
