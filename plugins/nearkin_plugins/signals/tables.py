"""Item-to-item tables for the ranker: by shared users, by order, by baskets and by text.

Each is a product of sparse matrices, cut to each item's strongest entries. The counts are divided
by a power of the items' popularity, so that bestsellers are not every item's neighbours.

The ranker, which orders a list's candidates, reads a table's entries from the user's latest items
to each candidate. A "step" is all of one user's events at one moment, such as the items of one
order.

A "rank" is one process of a distributed training, which holds a share of the users.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearkin import Floats, Graph, Histories, Ranks, Rows, Run, Scale, SignalMaker, Spread
from nearkin_plugins.kernels.rowwise import strongest, transitions

_MOST_ENTRIES = 200  # in one item's row of a table
_MOST_EVENTS = 20_000_000  # of a larger log, a sample of the users is read
_LARGEST_GROUP = 200  # items; a larger step or basket is an import or a bot
_REACH = 5  # how many steps apart two items may be and still count as following each other
_DECAY = 0.6  # each further step between two items multiplies their weight by this
_STEPS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class SharedUsers(SignalMaker):
    """Items that have the same users."""

    name = "shared-users"
    topic = "taste"
    spread = Spread.USERS

    def make(self, graph: Graph, run: Run) -> dict[str, sparse.csr_array]:
        from nearkin_plugins.linear.products import strongest_of_gram, without_heaviest_rows

        pairs = without_heaviest_rows(graph.scaled(Scale(power=0)))
        pairs = _scaled(pairs, np.diff(pairs.indptr).clip(1) ** -0.5, _user_counts(graph) ** -0.4)
        return {
            self.name: strongest_of_gram(pairs, _entries_per_item(graph), run.threads, run.ranks)
        }


@dataclass(frozen=True)
class Order(SignalMaker):
    """What follows an item within a few steps, what precedes it, and what lies two hops away."""

    name = "order"
    topic = "order"
    spread = Spread.USERS

    def make(self, graph: Graph, run: Run) -> dict[str, sparse.csr_array]:
        from nearkin_plugins.linear.products import strongest_of_product

        events = _sample(graph.histories, run.ranks)
        count = _entries_per_item(graph)
        steps, firsts = _group_matrix(events.steps, events.items, len(graph.items))
        people = events.people[firsts]
        users = _user_counts(graph)
        gaps = np.arange(1, _REACH + 1, dtype=np.int32)
        by_item = _scaled(steps, None, users**-0.5).T.tocsr()
        tables = {}
        steps = _scaled(steps, None, users**-0.25)
        for name, near in ("follows", gaps), ("precedes", -gaps):
            others = _nearby_items(steps, people, near)
            tables[name] = strongest_of_product(by_item, others, count, run.threads, run.ranks)
        # Two moves of a random walk, over each item's 30 strongest links of either direction.
        hop = transitions(strongest(tables["follows"] + tables["precedes"], 30))
        tables["two-hops"] = strongest_of_product(hop, hop, count, run.threads)
        return tables


@dataclass(frozen=True)
class Baskets(SignalMaker):
    """Items that are taken together: in a basket, with or without a user, or else in one step."""

    name = "baskets"
    topic = "baskets"
    spread = Spread.USERS

    def make(self, graph: Graph, run: Run) -> dict[str, sparse.csr_array]:
        from nearkin_plugins.linear.products import strongest_of_gram

        events = _sample(graph.histories, run.ranks)
        items = len(graph.items)
        if events.baskets is None:
            groups = [_group_matrix(events.steps, events.items, items)[0]]
        else:
            named = events.baskets >= 0
            groups = [_group_matrix(events.baskets[named], events.items[named], items)[0]]
        guests = graph.anonymous
        if guests is not None:
            groups.append(_group_matrix(guests.people, guests.items, items)[0])
        baskets = sparse.vstack(groups, format="csr")
        baskets = baskets[np.diff(baskets.indptr) > 1]
        if run.ranks.total(baskets.nnz) < run.ranks.total(len(events.items)) / 50:
            return {}  # too few events are in baskets of several items
        baskets = _scaled(baskets, None, _user_counts(graph) ** -0.4)
        return {
            self.name: strongest_of_gram(baskets, _entries_per_item(graph), run.threads, run.ranks)
        }


@dataclass(frozen=True)
class Text(SignalMaker):
    """Items whose titles and attributes share rare terms."""

    name = "text"
    topic = "text"
    spread = Spread.USERS

    def make(self, graph: Graph, run: Run) -> dict[str, sparse.csr_array]:
        from nearkin_plugins.linear.products import strongest_of_gram, without_heaviest_rows

        by_term = without_heaviest_rows(graph.words.T.tocsr().maximum(0))
        if not by_term.nnz:
            return {}
        return {
            self.name: strongest_of_gram(by_term, _entries_per_item(graph) // 2, run.threads).power(
                2
            )
        }


def _entries_per_item(graph: Graph) -> int:
    """Fewer for a large catalogue, to keep a table to about 9 million entries; at least 20."""
    return int(np.clip(9e6 // len(graph.items), 20, _MOST_ENTRIES))


def _sample(events: Histories, ranks: Ranks) -> Histories:
    """Every nth user's history, so that about `_MOST_EVENTS` events remain at most."""
    every = -(-ranks.total(len(events.items)) // _MOST_EVENTS)
    return events if every <= 1 else events.take(np.arange(0, len(events), every))


def _group_matrix(groups: Rows | None, items: Rows, size: int) -> tuple[sparse.csr_array, Rows]:
    """A (groups, items) matrix from each event's step or basket, and each group's first event.

    In a group of n items each weighs `n ** -0.5`. A group that is too large is emptied.
    """
    _, firsts, rows = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
    marks = np.ones(len(items), bool), (rows.astype(np.int32), items)
    matrix = sparse.csr_array(marks, (len(firsts), size)).astype(np.float32)
    sizes = np.diff(matrix.indptr)
    matrix = _scaled(matrix, (sizes <= _LARGEST_GROUP) * sizes**-0.5, None)
    matrix.eliminate_zeros()
    return matrix, firsts


def _nearby_items(steps: sparse.csr_array, people: Rows, gaps: Rows) -> sparse.csr_array:
    """(steps, items): the items of the same user's steps at these gaps, decayed by distance."""
    size = len(people)
    decay = np.float32(_DECAY) ** (abs(gaps) - 1)
    blocks = []
    for own in np.array_split(np.arange(size, dtype=np.int32), size // _STEPS_AT_ONCE + 1):
        rows = (own[:, None] + gaps).clip(0, size - 1)
        real = (rows == own[:, None] + gaps) & (people[rows] == people[own, None])
        starts = np.arange(0, rows.size + 1, len(gaps), dtype=np.int32)
        near = (decay * real).astype(np.float32).ravel(), rows.ravel(), starts
        blocks.append(sparse.csr_array(near, (len(own), size)) @ steps)
    return sparse.vstack(blocks, format="csr")


def _scaled(
    matrix: sparse.csr_array, rows: Floats | None, columns: Floats | None
) -> sparse.csr_array:
    """A copy with each row and each column multiplied by its factor."""
    data = matrix.data.copy()
    if rows is not None:
        data *= rows.astype(np.float32).repeat(np.diff(matrix.indptr))
    if columns is not None:
        data *= columns[matrix.indices]
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def _user_counts(graph: Graph) -> Floats:
    return np.maximum(graph.popularity, 1)
