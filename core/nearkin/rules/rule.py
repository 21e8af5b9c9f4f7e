"""The base class of rules, the pipeline's last stage, which change a ranked list."""

from abc import ABC, abstractmethod

from nearkin.query.query import Query
from nearkin.query.scored import Ranking


class Rule(ABC):
    """Reorders a list, or adds or drops items.

    A rule reads the list block by block, and knows neither `k` nor `offset`, so that all pages are
    slices of the same list.
    """

    @abstractmethod
    def apply(self, query: Query, ranking: Ranking) -> Ranking:
        """The changed list. It takes a further block of `ranking` only when it needs one."""
