"""The base class of the ranker's features.

A feature gives a few numbers for each of a request's candidates, and the ranker's network scores
the candidates from those. Each subclass is a frozen dataclass, which is stored with the version.
`training/ranker/signals.py` says which features a training tries.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

from nearkin.arrays import Floats
from nearkin.query.candidate_set import CandidateSet
from nearkin.scoring.part import Part


class Feature(Part, ABC):
    """Some numbers for each candidate. Its `kind` is its permanent name in stored versions."""

    relative: ClassVar[bool] = False  # True if its scale differs from one user to the next
    knows_new_items: ClassVar[bool] = False  # True if it tells items apart that training never saw
    is_live: ClassVar[bool] = False  # True if it reads the live counters

    @abstractmethod
    def compute(self, candidates: CandidateSet) -> Floats:
        """The feature's values for one request: (numbers, candidates)."""
