"""The shelves: the kinds of list that a request may ask for, besides the default "for you".

`again` is the user's own items to buy again, `trending` is what sells more than it did, and `new`
is recent arrivals. `together` completes the basket in the request's history, and `similar` finds
items like those in it. `pipeline/shelves.py` gives each its pipeline.
"""

from enum import StrEnum


class Shelf(StrEnum):
    """A list other than "for you"."""

    AGAIN = "again"
    TRENDING = "trending"
    NEW = "new"
    TOGETHER = "together"
    SIMILAR = "similar"
