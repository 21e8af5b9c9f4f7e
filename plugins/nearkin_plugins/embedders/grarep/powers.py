"""Builds the matrices that GraRep factorises, one for each power Pᵏ of the transition matrix.

An entry is `max(0, log(N Pᵏᵢⱼ / Σₜ Pᵏₜⱼ))`: how much likelier node j is after k steps from node i
than from an average node. A power soon becomes dense, so it is computed in blocks of columns, and
only each row's largest entries are kept.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from scipy import sparse

from nearkin import Floats, Rows, Run
from nearkin_plugins.kernels import rowwise
from nearkin_plugins.kernels.threads import in_threads

MOST_CELLS = 1 << 27  # cells computed per power; beyond that, its columns are sampled
_BLOCK_COLUMNS = 128
_DENSE = 0.05  # sparse products are the quicker while they do under this share of the dense work
_ROUNDING = 1e-5  # a ratio this near to 1 is 1
_TINY = np.finfo(np.float32).tiny


def log_ratios(
    adjacency: sparse.csr_array, steps: int, keep: int, run: Run
) -> Iterator[sparse.csr_array]:
    """The (nodes, nodes) matrix of each step, with at most `keep` entries in a row."""
    nodes = adjacency.shape[0]
    transitions = rowwise.transitions(adjacency)
    transposed = sparse.csr_array(transitions.T)
    powers = [_Power(keep) for _ in range(steps)]
    # The columns come in random order, so a power that runs out of budget has a fair sample.
    order = run.rng.permutation(nodes).astype(transitions.indices.dtype)
    blocks = np.array_split(order, math.ceil(nodes / _BLOCK_COLUMNS))

    def steps_within_budget() -> int:
        """The steps still worth computing. The first always is: it costs no more than the graph."""
        for step in range(1, steps):
            if powers[step].cells > MOST_CELLS:
                return step
        return steps

    def compute(job: tuple[Rows, int]) -> list[tuple[int, sparse.csr_array]]:
        """For each step, the number of cells computed and the entries of the job's columns."""
        columns, n_steps = job
        return [
            (block.size, _positive_log_ratios(block))
            for block in _columns_of_powers(transitions, transposed, columns, n_steps)
        ]

    jobs = ((columns, steps_within_budget()) for columns in blocks)
    for done, parts in enumerate(in_threads(compute, jobs, run.threads), 1):
        for power, (cells, entries) in zip(powers, parts, strict=False):
            power.add(cells, entries)
        run.progress("walk chances", done, len(blocks))
    while powers:  # popped, so that each step's memory is freed once it has been used
        matrix = powers.pop(0).merged()
        columns = order[matrix.indices]  # back from the random order
        yield sparse.csr_array((matrix.data, columns, matrix.indptr), (nodes, nodes))


def _columns_of_powers(
    transitions: sparse.csr_array, transposed: sparse.csr_array, columns: Rows, steps: int
) -> Iterator[sparse.csc_array | Floats]:
    """These columns of P, P², ... They are sparse for as long as that pays."""
    block = transposed[columns].T
    dense_work = transitions.nnz * len(columns)
    yield block
    for _ in range(steps - 1):
        if sparse.issparse(block):
            in_degrees = transposed.indptr[block.indices + 1] - transposed.indptr[block.indices]
            if in_degrees.sum() > _DENSE * dense_work:  # the work of the next sparse product
                block = block.toarray(order="C")
        block = (block.T @ transposed).T if sparse.issparse(block) else transitions @ block
        yield block


def _positive_log_ratios(block: sparse.csc_array | Floats) -> sparse.csr_array | sparse.csc_array:
    """The positive logarithms of each entry over its column's mean."""
    means = (block.sum(axis=0, dtype=np.float64) / block.shape[0]).astype(np.float32)
    if isinstance(block, np.ndarray):
        return _dense_log_ratios(block, means)
    return _sparse_log_ratios(block, means)


def _dense_log_ratios(block: Floats, means: Floats) -> sparse.csr_array:
    width = len(means)
    cells = np.flatnonzero(block > means * (1 + _ROUNDING))
    row_starts = np.searchsorted(cells, np.arange(0, block.size + 1, width)).astype(np.int32)
    columns = (cells % width).astype(np.int32)
    logs = np.log(block.take(cells) / means[columns])
    return sparse.csr_array((logs, columns, row_starts), block.shape)


def _sparse_log_ratios(block: sparse.csc_array, means: Floats) -> sparse.csc_array:
    ratios = block.data / np.repeat(means.clip(min=_TINY), np.diff(block.indptr))
    logs = np.log(np.where(ratios > 1 + _ROUNDING, ratios, 1))
    entries = sparse.csc_array((logs, block.indices, block.indptr), block.shape, copy=True)
    entries.eliminate_zeros()
    return entries


@dataclass
class _Power:
    """Collects one step's blocks, and thins them out whenever they have grown."""

    keep: int  # entries in a row
    cells: int = 0  # computed so far, which count against `MOST_CELLS`
    entries: int = 0  # held now
    parts: list[sparse.csr_array | sparse.csc_array] = field(default_factory=list)

    def add(self, cells: int, part: sparse.csr_array | sparse.csc_array) -> None:
        self.cells += cells
        self.entries += part.nnz
        self.parts.append(part)
        if self.entries > 2 * part.shape[0] * self.keep:
            self.parts = [self.merged()]
            self.entries = self.parts[0].nnz

    def merged(self) -> sparse.csr_array:
        """Join the blocks side by side, and keep each row's largest entries.

        Sparse blocks stay CSC until now, since each CSR block would need a pointer for every node.
        """
        runs = groupby(self.parts, key=lambda part: part.format)
        joined = [sparse.hstack(list(run), format=kind).tocsr() for kind, run in runs]
        return rowwise.strongest(sparse.hstack(joined, format="csr"), self.keep)
