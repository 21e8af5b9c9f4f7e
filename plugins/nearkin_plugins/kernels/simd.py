"""The innermost steps of skip-gram, LINE and the SVD, written in LLVM's vector instructions.

The compiler does not vectorise them itself, since the rows that they update may overlap. LLVM maps
these instructions to whatever the processor has: AVX2, SSE or NEON.

`logistic_step` is one SGD step of word2vec's loss for a tile of pairs, and `add_multiple` the inner
loop of a sparse product. Each `@_intrinsic` function returns its signature and a `write` function,
which numba calls to emit the instructions into the kernel that uses it.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils as untyped_cgutils
from numba.extending import intrinsic

from nearkin import Floats, Rows
from nearkin_plugins.kernels.compiling import kernel

SOURCES = 4  # input vectors (nodes) that one `logistic_step` updates
LANES = 8  # floats in a SIMD vector, and output vectors (contexts) that each input is paired with
LARGEST_STEP = 0.05  # clips each update, so that a heavily weighted pair does not overshoot
ROW = 32  # floats in the rows of `add_multiple`
_CACHE_LINE = 64  # bytes in a cache line
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)

# σ(x) = (1 + tanh(x / 2)) / 2, with tanh as a Padé approximant that is good to 1e-4 up to _REACH.
_NUMERATOR = (1, 378, 17325, 135135)
_DENOMINATOR = (28, 3150, 62370, 135135)
_REACH = 4.97

cgutils: Any = untyped_cgutils
_intrinsic: Callable[[Callable[..., Any]], Callable[..., None]] = intrinsic


def aligned_zeros(rows: int, dim: int) -> Floats:
    """Zeros for `logistic_step`: aligned, with `dim` rounded up to whole vectors."""
    width = -(-dim // LANES) * LANES
    space = np.zeros(rows * width + _CACHE_LINE, np.float32)
    start = -space.ctypes.data % _CACHE_LINE // space.itemsize
    return space[start : start + rows * width].reshape(rows, width)


class _Code:
    """Writes instructions on vectors of `LANES` floats."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def width(self, array: Any) -> Any:
        return self.builder.extract_value(array.shape, 1)

    def row(self, array: Any, number: Any) -> Any:
        width = self.width(array)
        start = self.builder.mul(self.builder.sext(number, width.type), width)
        return self.builder.gep(array.data, [start])

    def rows(self, array: Any, numbers: Any, count: int) -> list[Any]:
        places = (self.builder.gep(numbers.data, [_INT(place)]) for place in range(count))
        return [self.row(array, self.builder.load(place)) for place in places]

    def across(self, array: Any, stride: int) -> Any:
        """A loop over the columns of an array."""
        width = self.width(array)
        return cgutils.for_range_slice(self.builder, width.type(0), width, width.type(stride))

    def load(self, row: Any, column: Any) -> Any:
        return self.builder.load(self._address(row, column), align=4)

    def store(self, value: Any, row: Any, column: Any) -> None:
        self.builder.store(value, self._address(row, column), align=4)

    def _address(self, row: Any, column: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(row, [column]), _VECTOR.as_pointer())

    def call(self, name: str, *vectors: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}.v8f32")
        return self.builder.call(function, vectors, fastmath=("nnan",))

    def prefetch(self, address: Any, *, to_write: bool) -> None:
        """A hint, which never faults, even beyond the end of an array."""
        address = self.builder.bitcast(address, ir.FloatType().as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        self.builder.call(function, [address, _INT(int(to_write)), _INT(3), _INT(1)])

    def shuffle(self, a: Any, b: Any, lanes: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(a, b, ir.VectorType(_INT, LANES)(list(lanes)))

    def spread(self, vector: Any, lane: int) -> Any:
        """Broadcast one lane to all lanes."""
        return self.shuffle(vector, vector, [lane] * LANES)

    def totals(self, vectors: list[Any]) -> Any:
        """One vector, whose lane i is the sum over `vectors[i]`."""
        neighbours = (0, 2, 8, 10, 4, 6, 12, 14), (1, 3, 9, 11, 5, 7, 13, 15)
        halves = (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)
        for left, right in (neighbours, neighbours, halves):
            vectors = [
                self.builder.fadd(self.shuffle(a, b, left), self.shuffle(a, b, right))
                for a, b in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        return vectors[0]

    def clip(self, x: Any, bound: float) -> Any:
        return self.call("maxnum", self.call("minnum", x, _constant(bound)), _constant(-bound))

    def sigmoid(self, x: Any) -> Any:
        half = self.clip(self.builder.fmul(x, _constant(0.5)), _REACH)
        square = self.builder.fmul(half, half)
        odd = _constant(_NUMERATOR[0])
        even = _constant(_DENOMINATOR[0])
        for above, below in zip(_NUMERATOR[1:], _DENOMINATOR[1:], strict=True):
            odd = self.call("fmuladd", odd, square, _constant(above))
            even = self.call("fmuladd", even, square, _constant(below))
        tanh = self.builder.fdiv(self.builder.fmul(odd, half), even)
        return self.call("fmuladd", tanh, _constant(0.5), _constant(0.5))


def _constant(value: float) -> Any:
    return _VECTOR([float(value)] * LANES)


def _dot_products(code: _Code, vectors: list[Any], rows: list[Any], outputs: Any) -> list[Any]:
    """For each vector, its products with all the rows. A tile of 2 by 4 sums fits the registers."""
    builder = code.builder
    sums = [[cgutils.alloca_once_value(builder, _constant(0)) for _ in rows] for _ in vectors]
    for top, left in product(range(0, SOURCES, 2), range(0, LANES, 4)):
        with code.across(outputs, LANES) as (column, _):
            parts = {i: code.load(vectors[i], column) for i in range(top, top + 2)}
            others = {j: code.load(rows[j], column) for j in range(left, left + 4)}
            for (i, part), (j, other) in product(parts.items(), others.items()):
                builder.store(
                    code.call("fmuladd", part, other, builder.load(sums[i][j])), sums[i][j]
                )
    return [code.totals([builder.load(total) for total in totals]) for totals in sums]


def _update_rows(
    code: _Code, vectors: list[Any], rows: list[Any], outputs: Any, steps: list[Any]
) -> None:
    """Apply the gradient steps to the input vectors and the output rows.

    Each row is read just before it is written, so one that is named twice gets both updates.
    """
    spread = [[code.spread(step, lane) for step in steps] for lane in range(LANES)]
    with code.across(outputs, LANES) as (column, _):
        parts = [code.load(vector, column) for vector in vectors]
        gains = [_constant(0)] * SOURCES
        for row, sizes in zip(rows, spread, strict=True):
            moved = other = code.load(row, column)
            for i, size in enumerate(sizes):
                gains[i] = code.call("fmuladd", size, other, gains[i])
                moved = code.call("fmuladd", size, parts[i], moved)
            code.store(moved, row, column)
        for vector, gain in zip(vectors, gains, strict=True):
            code.store(code.builder.fadd(code.load(vector, column), gain), vector, column)


@_intrinsic
def logistic_step(typing, inputs, outputs, sources, targets, labels, rates):  # type: ignore[no-untyped-def]
    """One gradient step of `u = inputs[sources]` against `v = outputs[targets]`.

    With `g = rates * (labels - σ(u @ v.T))`, clipped, `u` gains `g @ v` and `v` gains `g.T @ u`.
    """

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Code(context, builder, signature, values)
        inputs, outputs, sources, targets, labels, rates = code.arguments
        vectors = code.rows(inputs, sources, SOURCES)
        rows = code.rows(outputs, targets, LANES)
        label = code.load(labels.data, _INT(0))
        steps = []
        for i, logits in enumerate(_dot_products(code, vectors, rows, outputs)):
            errors = builder.fsub(label, code.sigmoid(logits))
            step = builder.fmul(code.load(rates.data, _INT(i * LANES)), errors)
            steps.append(code.clip(step, LARGEST_STEP))
        _update_rows(code, vectors, rows, outputs, steps)

    return types.void(inputs, outputs, sources, targets, labels, rates), write


@kernel
def new_step() -> tuple[Rows, Rows, Floats, Floats]:
    """Space for the sources, targets, labels and rates of `logistic_step`."""
    sources = np.zeros(SOURCES, np.int32)
    targets = np.zeros(LANES, np.int32)
    return sources, targets, np.zeros(LANES, np.float32), np.zeros((SOURCES, LANES), np.float32)


@_intrinsic
def add_multiple(typing, targets, target, sources, source, factor):  # type: ignore[no-untyped-def]
    """`targets[target] += factor * sources[source]`, for rows of `ROW` floats."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Code(context, builder, signature, values)
        targets, target, sources, source, factor = code.arguments
        into = code.row(targets, target)
        row = code.row(sources, source)
        factors = code.spread(builder.insert_element(_constant(0), factor, _INT(0)), 0)
        for column in map(_INT, range(0, ROW, LANES)):
            total = code.call("fmuladd", factors, code.load(row, column), code.load(into, column))
            code.store(total, into, column)

    return types.void(targets, types.intp, sources, types.intp, types.float32), write


@_intrinsic
def prefetch(typing, array, number):  # type: ignore[no-untyped-def]
    """Start to bring a row of a table into the cache, to be written."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Code(context, builder, signature, values)
        array, number = code.arguments
        row = code.row(array, number)
        with code.across(array, _CACHE_LINE // 4) as (column, _):
            code.prefetch(builder.gep(row, [column]), to_write=True)

    return types.void(array, types.intp), write


@_intrinsic
def prefetch_entry(typing, array, place):  # type: ignore[no-untyped-def]
    """Start to bring two cache lines of 4-byte entries into the cache, from this place on."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> None:
        code = _Code(context, builder, signature, values)
        array, place = code.arguments
        first = builder.gep(array.data, [place])
        code.prefetch(first, to_write=False)
        code.prefetch(builder.gep(first, [_INT(_CACHE_LINE // 4)]), to_write=False)

    return types.void(array, types.intp), write
