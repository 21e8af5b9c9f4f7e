"""Tells large requests from small ones, so that the large do not delay the small.

`recommender.py` sends a large request to the `bulk` queue, and any other to the `ranking` queue.
"""

from nearkin.query.filters import All, AnyOf, Filter, Not, OneOf
from nearkin.query.request import Request

LONG_LIST = 100  # items; a request that reaches deeper into a list is large
MANY_IDS = 500  # a request that names more ids is large
_IDS_A_CONDITION = 50  # a filter's condition costs as much as naming so many ids
_FEW_BOOSTS = 3  # a request with more boosts is large


def is_large(request: Request) -> bool:
    """Whether a request is costly enough to belong in the bulk queue."""
    named = len(request.history) + len(request.exclude) + len(request.only or ())
    named += len(request.candidates or ())
    named += _filter_size(request.filter)
    for boost in request.boosts:
        named += _filter_size(boost.filter)
    is_long = request.depth > LONG_LIST or len(request.boosts) > _FEW_BOOSTS
    return is_long or named > MANY_IDS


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
