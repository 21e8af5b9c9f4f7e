"""Answers requests in batches, which share work and so cost less. The lists stay the same.

A batch shares work in two ways. With an exact index, one matrix product scores all its users. And
its requests go through retrieval and ranking stage by stage, while each stage's data is in the
CPU's cache. What that gives is each list's "head": its candidates, in the ranker's order.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

from nearkin.pipeline.preparing import Prepared
from nearkin.query.scored import Scored
from nearkin.query.user_embedding import encode_together, match_together
from nearkin.retrievers.method import MethodRetriever
from nearkin.trained.model import TrainedModel

T = TypeVar("T")

_MOST_CELLS = 1 << 24  # requests times items, which bounds the scores that a batch holds
_MOST_REQUESTS = 32  # in a batch
_FEWEST_REQUESTS = 4  # from this many on, one matrix product beats separate searches
_BROAD = 0.25  # the share of the items that must be eligible; fewer are scored directly


def batch_size(items: int) -> int:
    """How many requests go through the pipeline together, for a catalogue of this size."""
    return min(max(_MOST_CELLS // items, 1), _MOST_REQUESTS)


def in_batches(tasks: Iterable[T], items: int) -> Iterator[list[T]]:
    """As many at a time as suit a catalogue of this size."""
    tasks = iter(tasks)
    size = batch_size(items)
    while batch := list(islice(tasks, size)):
        yield batch


def with_heads(batch: Sequence[Prepared]) -> Sequence[Prepared]:
    """Compute each list's head, its ranked candidates, together with those of the same stages."""
    if len(batch) < 2:
        return batch
    alike = defaultdict(list)
    for place, one in enumerate(batch):
        if one.pipeline.ranker is not None:
            retrievers = tuple([retriever.batch_key for retriever in one.pipeline.retrievers])
            alike[id(one.pipeline.ranker), retrievers].append(place)
    headed = list(batch)
    for places in alike.values():
        heads = batch[places[0]].pipeline.heads([batch[place].query for place in places])
        for place, head in zip(places, heads, strict=True):
            headed[place] = batch[place]._replace(head=head)
    return headed


def pages_of(
    model: TrainedModel, prepared: Iterable[Prepared]
) -> Iterator[tuple[Prepared, Scored]]:
    """Each request, with the page that it asks for."""
    for batch in in_batches(prepared, len(model.graph.items)):
        match_batch(model, batch)
        for one in with_heads(batch):
            yield one, one.page(one.request.offset, one.request.k)


def match_batch(model: TrainedModel, batch: Sequence[Prepared]) -> None:
    """Score the batch by one matrix product if the index is exact, or else only encode it."""
    if len(batch) < _FEWEST_REQUESTS:
        return
    searching = [one.query.embedding for one in batch if _searches(one)]
    if model.index.exact and len(searching) >= _FEWEST_REQUESTS:
        match_together(searching)
    else:
        encode_together(searching)


def _searches(prepared: Prepared) -> bool:
    """Whether this request would search the vector index."""
    if not isinstance(prepared.pipeline.first_stage, MethodRetriever):
        return False
    eligible = prepared.query.eligible[: prepared.query.space.trained_size]
    return bool(np.count_nonzero(eligible) > _BROAD * len(eligible))
