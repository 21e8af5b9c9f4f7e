"""The lists that a request may ask for."""

from enum import StrEnum


class Shelf(StrEnum):
    """A list other than "for you"."""

    AGAIN = "again"
    TRENDING = "trending"
    NEW = "new"
    TOGETHER = "together"
    SIMILAR = "similar"
