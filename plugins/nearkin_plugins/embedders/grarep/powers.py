"""GraRep's matrices, `max(0, log(N Pᵏᵢⱼ / Σₜ Pᵏₜⱼ))`, built from blocks of columns."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from nearkin import Floats, Rows, Run
from nearkin_plugins.kernels import rowwise
from nearkin_plugins.kernels.threads import in_threads

MOST_CELLS = 1 << 27  # computed of one power; past that, it is known by a sample of its columns
_BLOCK_COLUMNS = 128
_DENSE = 0.05  # the share of a block that is filled when dense arithmetic becomes the quicker
_ROUNDING = 1e-5  # a ratio this near to 1 is 1


def log_ratios(
    adjacency: sparse.csr_array, steps: int, keep: int, run: Run
) -> Iterator[sparse.csr_array]:
    """The (nodes, nodes) matrix of each step, with at most `keep` entries in a row."""
    nodes = adjacency.shape[0]
    forward = rowwise.transitions(adjacency)
    backward = sparse.csr_array(forward.T)
    powers = [_Power(nodes, keep) for _ in range(steps)]
    order = run.rng.permutation(nodes).astype(forward.indices.dtype)
    blocks = np.array_split(order, -(-nodes // _BLOCK_COLUMNS))

    def wanted() -> int:
        return max(1, sum(power.cells < MOST_CELLS for power in powers))

    def compute(job: tuple[Rows, int]) -> list[tuple[int, sparse.coo_array]]:
        columns, depth = job
        return [_positive(block, columns) for block in _columns(forward, backward, columns, depth)]

    jobs = ((columns, wanted()) for columns in blocks)
    for done, parts in enumerate(in_threads(compute, jobs, run.threads), 1):
        for power, (cells, entries) in zip(powers, parts, strict=False):
            power.add(cells, entries)
        run.progress("walk chances", done, len(blocks))
    while powers:
        yield powers.pop(0).merged()


def _columns(
    forward: sparse.csr_array, backward: sparse.csr_array, columns: Rows, steps: int
) -> Iterator[sparse.csc_array | Floats]:
    """These columns of P, P², ... They are sparse for as long as that pays."""
    block = backward[columns].T
    yield block
    for _ in range(steps - 1):
        if sparse.issparse(block) and block.nnz > _DENSE * np.prod(block.shape):
            block = block.toarray(order="C")
        block = (block.T @ backward).T if sparse.issparse(block) else forward @ block
        yield block


def _positive(block: sparse.csc_array | Floats, columns: Rows) -> tuple[int, sparse.coo_array]:
    """How many cells a block holds, and its positive log ratios."""
    nodes = block.shape[0]
    means = block.sum(axis=0, dtype=np.float64).astype(np.float32) / nodes
    if isinstance(block, np.ndarray):
        row, column = np.nonzero(block > means * (1 + _ROUNDING))
        chances = block[row, column]
    else:
        entries = block.tocoo()
        above = entries.data > means[entries.col] * (1 + _ROUNDING)
        row, column, chances = entries.row[above], entries.col[above], entries.data[above]
    places = row.astype(columns.dtype), columns[column]
    return block.size, sparse.coo_array((np.log(chances / means[column]), places), (nodes, nodes))


@dataclass
class _Power:
    """Collects one step's entries, and thins them out whenever they have grown."""

    nodes: int
    keep: int
    cells: int = 0
    parts: list[sparse.coo_array] = field(default_factory=list)
    entries: int = 0

    def add(self, cells: int, part: sparse.coo_array) -> None:
        self.cells += cells
        self.entries += part.nnz
        self.parts.append(part)
        if self.entries > 2 * self.nodes * self.keep:
            self.parts = [self.merged().tocoo()]
            self.entries = self.parts[0].nnz

    def merged(self) -> sparse.csr_array:
        columns = [(part.data, part.row, part.col) for part in self.parts]
        values, row, column = map(np.concatenate, zip(*columns, strict=True))
        whole = sparse.csr_array((values, (row, column)), (self.nodes, self.nodes))
        return rowwise.strongest(whole, self.keep)
