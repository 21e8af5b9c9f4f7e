"""Compiled sparse products, mostly with the Gram matrix `Nᵀ N` of a sparse matrix `N`.

`sparse_times` and `gram_times` serve the randomized SVD. The `strongest_` functions keep only the
largest entries of each row of a product, and never hold the whole product.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from nearkin import Floats, Ranks, Rows
from nearkin_plugins.kernels.compiling import inlined, vectorised
from nearkin_plugins.kernels.simd import ROW, add_multiple, aligned_zeros, prefetch, prefetch_entry
from nearkin_plugins.kernels.threads import in_threads

COLUMNS = ROW  # multiplied at a time, so that the rows being gathered stay in the cache
_AHEAD = 16  # entries to prefetch ahead
_TINY = np.float32(1e-30)  # added to each term, so that a sum of 0 means an untouched column
_PRODUCTS_A_JOB = 1 << 23  # multiplications in one thread's block of rows
_ENTRIES_A_ROUND = 1 << 23  # of the result, that distributed processes compute between exchanges

_Arrays = tuple[Rows, Rows, Floats]  # of the CSR format: row starts, columns and values


def sparse_times(matrix: sparse.csr_array, basis: Floats, threads: int) -> Floats:
    """`N basis`, about twice as fast as SciPy's product."""
    product = np.empty((matrix.shape[0], basis.shape[1]), np.float32)
    arrays = _arrays_of(matrix)

    def multiply(starts: range) -> None:
        factor = aligned_zeros(len(basis), COLUMNS)
        result = aligned_zeros(len(product), COLUMNS)
        for start in starts:
            columns = basis[:, start : start + COLUMNS]
            factor[:, : columns.shape[1]] = columns
            result.fill(0)
            _sparse_times(*arrays, factor, result)
            product[:, start : start + COLUMNS] = result[:, : columns.shape[1]]

    list(in_threads(multiply, _column_starts(basis, threads), threads))
    return product


def gram_times(matrix: sparse.csr_array, basis: Floats, threads: int) -> Floats:
    """`Nᵀ N basis`, row by row of N, without the tall intermediate array `N basis`."""
    image = np.empty_like(basis)
    arrays = _arrays_of(matrix)

    def multiply(starts: range) -> None:
        both = aligned_zeros(len(basis), 2 * COLUMNS)  # a row's factor beside its result
        pooled = aligned_zeros(1, COLUMNS)
        for start in starts:
            columns = basis[:, start : start + COLUMNS]
            both.fill(0)
            both[:, : columns.shape[1]] = columns
            _gram_times(*arrays, both, both.reshape(-1, COLUMNS), pooled)
            image[:, start : start + COLUMNS] = both[:, COLUMNS : COLUMNS + columns.shape[1]]

    list(in_threads(multiply, _column_starts(basis, threads), threads))
    return image


def _column_starts(basis: Floats, threads: int) -> list[range]:
    """For each thread, the first column of each of its blocks."""
    starts = range(0, basis.shape[1], COLUMNS)
    return [starts[thread::threads] for thread in range(min(threads, len(starts)))]


def _arrays_of(matrix: sparse.csr_array) -> _Arrays:
    """The CSR arrays, always of the same types, since each new type costs a compilation."""
    indptr = matrix.indptr.astype(np.int64, copy=False)
    indices = matrix.indices.astype(np.int32, copy=False)
    return indptr, indices, matrix.data.astype(np.float32, copy=False)


@vectorised
def _sparse_times(
    indptr: Rows, indices: Rows, data: Floats, factor: Floats, result: Floats
) -> None:
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            add_multiple(result, row, factor, indices[entry], data[entry])


@vectorised
def _gram_times(
    indptr: Rows, indices: Rows, data: Floats, both: Floats, halves: Floats, pooled: Floats
) -> None:
    """`halves` is `both`, with each item's factor and its result as two rows."""
    last = np.uint64(len(indices) - 1)
    for row in range(len(indptr) - 1):
        for column in range(COLUMNS):
            pooled[0, column] = 0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            ahead = entry + np.uint64(_AHEAD)
            prefetch(both, indices[ahead if ahead < last else last])
            add_multiple(pooled, 0, halves, 2 * indices[entry], data[entry])
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            add_multiple(halves, 2 * indices[entry] + 1, pooled, 0, data[entry])


def strongest_of_gram(
    matrix: sparse.csr_array, count: int, threads: int, ranks: Ranks | None = None
) -> sparse.csr_array:
    """The `count` largest entries of each row of `Nᵀ N`, off the diagonal. N must be positive."""
    return strongest_of_product(matrix.T.tocsr(), matrix, count, threads, ranks)


def without_heaviest_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Drop the rows with the most entries, if computing `Nᵀ N` with them would take too long.

    A row's cost is the square of its number of entries, so one bot could take most of the time.
    """
    counts = np.diff(matrix.indptr).astype(np.float64)
    order = np.argsort(counts, kind="stable")
    # The limit is in multiplications: 60 for each entry of N, or 2e8 if that is more.
    affordable = np.cumsum(counts[order] ** 2) <= max(2e8, 60 * matrix.nnz)
    return matrix if affordable.all() else matrix[np.sort(order[affordable])]


def strongest_of_product(
    left: sparse.csr_array,
    right: sparse.csr_array,
    count: int,
    threads: int,
    ranks: Ranks | None = None,
) -> sparse.csr_array:
    """The `count` largest off-diagonal entries of each row of the square product `left @ right`.

    Both matrices must be positive. With several ranks (processes), the product is the sum of every
    rank's. An entry of that sum lacks the terms that were too small to be kept on their own ranks.
    """
    if ranks is None or ranks.size == 1:
        return _strongest_rows(left, right, 0, count, threads)
    size = right.shape[1]
    blocks = []
    rounds = size * count // _ENTRIES_A_ROUND + 1
    cuts = np.linspace(0, size, rounds * ranks.size + 1).astype(int).tolist()
    for first in range(0, len(cuts) - 1, ranks.size):  # each rank adds up some of a round's rows
        runs = list(pairwise(cuts[first : first + ranks.size + 1]))
        own = [_strongest_rows(left[a:b], right, a, 2 * count, threads) for a, b in runs]
        parts = sparse.vstack(ranks.exchange(own), "csr")
        start, end = runs[ranks.rank]
        adder = sparse.hstack([sparse.eye_array(end - start, dtype="f")] * ranks.size, "csr")
        blocks += ranks.gather(_strongest_rows(adder, parts, start, count, threads))
    return sparse.vstack(blocks, format="csr")


def _strongest_rows(
    left: sparse.csr_array, right: sparse.csr_array, first: int, count: int, threads: int
) -> sparse.csr_array:
    """The pruned `left @ right`, whose row 0 is row `first` of the whole square product."""
    size = right.shape[1]
    work = left.astype(bool) @ np.diff(right.indptr).astype(np.int64)
    total = np.cumsum(work)
    cuts = np.searchsorted(total, np.arange(_PRODUCTS_A_JOB, work.sum(), _PRODUCTS_A_JOB))
    left_arrays = _arrays_of(left)
    right_arrays = _arrays_of(right)

    def block(rows: tuple[int, int]) -> sparse.csr_array:
        start, end = rows
        room = int(np.minimum(work[start:end], count).sum())
        indptr = np.zeros(end - start + 1, np.int32)
        columns = np.empty(room, np.int32)
        values = np.empty(room, np.float32)
        found = np.empty(size, np.float32)
        touched = np.empty(size + 1, np.uint32)
        scratch = np.zeros(size, np.float32), touched, found, found.view(np.int32)
        result = indptr, columns, values
        _strongest(start, first, count, left_arrays, right_arrays, scratch, result)
        return sparse.csr_array((values, columns, indptr), (end - start, size))

    blocks = in_threads(block, pairwise([0, *cuts.tolist(), len(work)]), threads)
    return sparse.vstack(list(blocks), format="csr")


@vectorised
def _strongest(
    start: int,
    first: int,
    count: int,
    left: _Arrays,
    right: _Arrays,
    scratch: tuple[Floats, Rows, Floats, Rows],
    result: _Arrays,
) -> None:
    """Fill `result` with pruned rows of the product, from row `start` of the left matrix on.

    `scratch` is for one row: zeroed sums, and room for its columns, its values and their bits.
    """
    sums, touched, found, found_bits = scratch
    indptr, columns, values = result
    for place in range(len(indptr) - 1):
        row = start + place
        sums[first + row] = 1  # so that the diagonal is never listed as touched
        size = _add_up_row(row, left, right, sums, touched)
        sums[first + row] = 0
        for n in range(size):
            found[n] = sums[touched[n]]
            sums[touched[n]] = 0

        threshold = _threshold(found_bits, size, count)
        # How many entries at the threshold still fit.
        ties = count - _at_least(found_bits, size, threshold + 1)
        filled = indptr[place]
        for n in range(size):
            if found_bits[n] > threshold or (found_bits[n] == threshold and ties):
                columns[filled] = touched[n]
                values[filled] = found[n]
                filled = filled + 1
                ties = ties - (found_bits[n] == threshold)
        indptr[place + 1] = filled


@inlined
def _add_up_row(row: int, left: _Arrays, right: _Arrays, sums: Floats, touched: Rows) -> int:
    """Add a row of the product to `sums`. Lists the columns that it touches, and counts them."""
    left_indptr, left_indices, left_data = left
    right_indptr, right_indices, right_data = right
    size = 0
    for entry in range(left_indptr[row], left_indptr[row + 1]):
        if entry + _AHEAD < len(left_indices):  # the right rows lie all over the memory
            prefetch_entry(right_indptr, left_indices[entry + _AHEAD])
            soon = right_indptr[left_indices[entry + _AHEAD // 4]]
            prefetch_entry(right_indices, soon)
            prefetch_entry(right_data, soon)
        middle = left_indices[entry]
        weight = left_data[entry]
        for other in range(np.uint64(right_indptr[middle]), np.uint64(right_indptr[middle + 1])):
            column = np.uint32(right_indices[other])
            touched[np.uint64(size)] = column
            size += sums[column] == 0
            sums[column] += weight * right_data[other] + _TINY
    return size


@inlined
def _threshold(bits: Rows, size: int, count: int) -> int:
    """The bits of the `count`-th largest of the first `size` floats, or 0 if all of them fit.

    Positive floats sort as their bits do, so the threshold is found bit by bit, in branchless
    loops.
    """
    threshold = 0
    if size > count:
        for bit in range(30, -1, -1):
            if _at_least(bits, size, threshold | 1 << bit) >= count:
                threshold |= 1 << bit
    return threshold


@inlined
def _at_least(bits: Rows, size: int, least: int) -> int:
    narrow = np.int32(least)  # so that a vector instruction compares eight at once
    count = np.int32(0)
    for n in range(size):
        count = np.int32(count + np.int32(bits[n] >= narrow))
    return int(count)
