"""Names the share of the input that one process reads when several train together."""

from typing import NamedTuple


class Shard(NamedTuple):
    rank: int  # from 0
    total: int  # the number of shards


WHOLE = Shard(0, 1)
