"""Item-to-item tables. Each is a product of sparse matrices, cut to an item's strongest entries."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearkin import Floats, Graph, Histories, Ranks, Rows, Run, Scale, SignalMaker, Spread
from nearkin_plugins.kernels.rowwise import strongest, transitions

_ENTRIES = 200
_MOST_EVENTS = 20_000_000  # of a larger log, a sample of the users is read
_LARGEST_GROUP = 200  # items; a larger step or basket is an import or a bot
_REACH = 5  # steps
_FADE = 0.6  # for each step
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
        pairs = _scaled(pairs, np.diff(pairs.indptr).clip(1) ** -0.5, _users(graph) ** -0.4)
        return {self.name: strongest_of_gram(pairs, _entries(graph), run.threads, run.ranks)}


@dataclass(frozen=True)
class Order(SignalMaker):
    """What follows an item within a few steps, what precedes it, and what lies two hops away."""

    name = "order"
    topic = "order"
    spread = Spread.USERS

    def make(self, graph: Graph, run: Run) -> dict[str, sparse.csr_array]:
        from nearkin_plugins.linear.products import strongest_of_product

        events = _sample(graph.histories, run.ranks)
        count = _entries(graph)
        steps, firsts = _groups(events.steps, events.items, len(graph.items))
        people = events.people[firsts]
        users = _users(graph)
        gaps = np.arange(1, _REACH + 1, dtype=np.int32)
        by_item = _scaled(steps, None, users**-0.5).T.tocsr()
        tables = {}
        steps = _scaled(steps, None, users**-0.25)
        for name, near in ("follows", gaps), ("precedes", -gaps):
            others = _around(steps, people, near)
            tables[name] = strongest_of_product(by_item, others, count, run.threads, run.ranks)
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
            groups = [_groups(events.steps, events.items, items)[0]]
        else:
            named = events.baskets >= 0
            groups = [_groups(events.baskets[named], events.items[named], items)[0]]
        if (guests := graph.anonymous) is not None:
            groups.append(_groups(guests.people, guests.items, items)[0])
        baskets = sparse.vstack(groups, format="csr")
        baskets = baskets[np.diff(baskets.indptr) > 1]
        if run.ranks.total(baskets.nnz) < run.ranks.total(len(events.items)) / 50:
            return {}
        baskets = _scaled(baskets, None, _users(graph) ** -0.4)
        return {self.name: strongest_of_gram(baskets, _entries(graph), run.threads, run.ranks)}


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
        return {self.name: strongest_of_gram(by_term, _entries(graph) // 2, run.threads).power(2)}


def _entries(graph: Graph) -> int:
    return int(np.clip(9e6 // len(graph.items), 20, _ENTRIES))


def _sample(events: Histories, ranks: Ranks) -> Histories:
    every = -(-ranks.total(len(events.items)) // _MOST_EVENTS)
    return events if every <= 1 else events.take(np.arange(0, len(events), every))


def _groups(groups: Rows | None, items: Rows, size: int) -> tuple[sparse.csr_array, Rows]:
    """(groups, items), where a group's items weigh `their number ** -0.5`; and its first event."""
    _, firsts, rows = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
    marks = np.ones(len(items), bool), (rows.astype(np.int32), items)
    matrix = sparse.csr_array(marks, (len(firsts), size)).astype(np.float32)
    sizes = np.diff(matrix.indptr)
    matrix = _scaled(matrix, (sizes <= _LARGEST_GROUP) * sizes**-0.5, None)
    matrix.eliminate_zeros()
    return matrix, firsts


def _around(steps: sparse.csr_array, people: Rows, gaps: Rows) -> sparse.csr_array:
    """For each step, the items of its person's steps at these gaps from it, fading."""
    size = len(people)
    fading = np.float32(_FADE) ** (abs(gaps) - 1)
    blocks = []
    for own in np.array_split(np.arange(size, dtype=np.int32), size // _STEPS_AT_ONCE + 1):
        rows = (own[:, None] + gaps).clip(0, size - 1)
        real = (rows == own[:, None] + gaps) & (people[rows] == people[own, None])
        starts = np.arange(0, rows.size + 1, len(gaps), dtype=np.int32)
        near = (fading * real).astype(np.float32).ravel(), rows.ravel(), starts
        blocks.append(sparse.csr_array(near, (len(own), size)) @ steps)
    return sparse.vstack(blocks, format="csr")


def _scaled(
    matrix: sparse.csr_array, rows: Floats | None, columns: Floats | None
) -> sparse.csr_array:
    data = matrix.data.copy()
    if rows is not None:
        data *= rows.astype(np.float32).repeat(np.diff(matrix.indptr))
    if columns is not None:
        data *= columns[matrix.indices]
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def _users(graph: Graph) -> Floats:
    return np.maximum(graph.popularity, 1)
