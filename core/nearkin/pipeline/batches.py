"""Lets the requests of a batch share one matrix product, in place of an exact search each."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

import numpy as np

from nearkin.pipeline.preparing import Prepared
from nearkin.query.user_embedding import match_together
from nearkin.retrievers.method import MethodRetriever
from nearkin.trained.model import TrainedModel

T = TypeVar("T")

_MOST_CELLS = 1 << 24  # requests times items
_MOST_REQUESTS = 32
_FEWEST_REQUESTS = 4  # for which a product is quicker
_BROAD = 0.25  # the share of the items that must be eligible; fewer are scored directly


def matched_in_batches(
    model: TrainedModel, tasks: Iterable[T], prepared_of: Callable[[T], Prepared]
) -> Iterator[T]:
    """The same tasks, taken some at a time."""
    tasks = iter(tasks)
    if not model.index.exact:
        yield from tasks
        return
    size = int(np.clip(_MOST_CELLS // len(model.graph.items), 1, _MOST_REQUESTS))
    while batch := list(islice(tasks, size)):
        searching = [one.query.embedding for one in map(prepared_of, batch) if _searches(one)]
        if len(searching) >= _FEWEST_REQUESTS:
            match_together(searching)
        yield from batch


def _searches(prepared: Prepared) -> bool:
    if not isinstance(prepared.pipeline.first_stage, MethodRetriever):
        return False
    eligible = prepared.query.eligible[: prepared.query.space.trained_size]
    return bool(np.count_nonzero(eligible) > _BROAD * len(eligible))
