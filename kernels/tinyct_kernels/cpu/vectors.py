"""LLVM's portable vectors, for the few loops that must keep their sums in registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from tinyct_kernels.cpu.jit import helper, intrinsic

LANES = 16
_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]
AVX2 = "+avx2" in _FEATURES  # 16 registers of half a vector
AVX512 = "+avx512f" in _FEATURES  # 32 of a whole one
AVX512_BF16 = "+avx512bf16" in _FEATURES
VECTOR, INT32 = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


@helper
def aligned(size: Any) -> Any:
    """Room that starts on a cache line, so that no vector straddles two."""
    room = np.empty(size + LANES, np.float32)
    return room[-np.int64(room.ctypes.data) // 4 % LANES :]


@helper
def zeros(shape: Any) -> Any:
    size = shape[0] * shape[1] * shape[2]
    room = aligned(size)[:size]
    for n in range(size):
        room[n] = 0
    return room.reshape(shape)


def _lanewise(combine: Any, start: float) -> Any:
    """Reduce a row of whole vectors. LLVM's own loops would take a short row one element at a time."""

    @intrinsic
    def reduce(context: Any, x: Any, i: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            at, row = Arrays(context, builder, signature, arguments), arguments[1]
            result = cgutils.alloca_once_value(builder, VECTOR([start] * LANES))
            with cgutils.for_range_slice(builder, row.type(0), at.length(0, 1), row.type(LANES)) as (j, _):
                builder.store(combine(builder, at.load(0, row, j), builder.load(result)), result)
            u = builder.load(result)
            for step in 8, 4, 2, 1:
                order = ir.VectorType(INT32, LANES)([n ^ step for n in range(LANES)])
                u = combine(builder, u, builder.shuffle_vector(u, u, order))
            return builder.extract_element(u, INT32(0))

        return types.float32(x, types.intp), generate

    return reduce


row_total = _lanewise(lambda builder, u, v: builder.fadd(u, v), 0.0)
# At least -1e30, so that it can be subtracted from -inf. It passes over a NaN.
row_largest = _lanewise(lambda builder, u, v: builder.select(builder.fcmp_ordered(">", u, v), u, v), -1e30)


@intrinsic
def affine(context: Any, x: Any, scale: Any, shift: Any, y: Any, count: Any) -> Any:
    """y[:count] = x[:count] * scale + shift: in whole vectors as far as they go, however few they are."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        x, scale, shift, y, count = arguments
        at = Arrays(context, builder, types.void(signature.args[0], signature.args[3]), [x, y])
        whole = builder.and_(count, count.type(-LANES))
        with cgutils.for_range_slice(builder, count.type(0), whole, count.type(LANES)) as (j, _):
            at.store(builder.fadd(builder.fmul(at.load(0, j), at.splat(scale)), at.splat(shift)), 1, j)
        with cgutils.for_range_slice(builder, whole, count, count.type(1)) as (j, _):
            value = builder.fadd(builder.fmul(builder.load(at.element(0, j)), scale), shift)
            builder.store(value, at.element(1, j))
        return context.get_dummy_value()

    return types.void(x, types.float32, types.float32, y, types.intp), generate


@intrinsic
def turn(context: Any, source: Any, target: Any, i: Any, j: Any, row: Any, column: Any) -> Any:
    """target[row:, column:] = source[i:, j:].T, for a square of LANES. Four perfect shuffles transpose it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        at, (i, j, row, column) = Arrays(context, builder, signature, arguments), arguments[2:]
        vectors = [at.load(0, n, j) for n in at.clipped(i, LANES, 0)]
        order = [n // 2 + n % 2 * LANES for n in range(2 * LANES)]
        picks = [ir.VectorType(ir.IntType(32), LANES)(order[n : n + LANES]) for n in (0, LANES)]
        for _ in range(4):
            pairs = zip(vectors, vectors[LANES // 2 :])
            vectors = [builder.shuffle_vector(u, v, pick) for u, v in pairs for pick in picks]
        for n, vector in enumerate(vectors):
            at.store(vector, 1, builder.add(row, row.type(n)), column)
        return context.get_dummy_value()

    return types.void(source, target, *[types.intp] * 4), generate


class Arrays:
    """Emits code for an intrinsic's arrays, which are its first arguments and go by their numbers."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder = context, builder
        self.kinds = [kind for kind in signature.args if isinstance(kind, types.Array)]
        self.arrays = [
            context.make_array(kind)(context, builder, x) for kind, x in zip(self.kinds, arguments)
        ]

    def length(self, which: int, axis: int = 0) -> Any:
        return self.builder.extract_value(self.arrays[which].shape, axis)

    def element(self, which: int, *index: Any) -> Any:
        return cgutils.get_item_pointer(
            self.context, self.builder, self.kinds[which], self.arrays[which], index
        )

    def lanes(self, which: int, *index: Any) -> Any:
        """A pointer to the vector that starts at an element."""
        return self.builder.bitcast(self.element(which, *index), VECTOR.as_pointer())

    def load(self, which: int, *index: Any) -> Any:
        return self.builder.load(self.lanes(which, *index), align=4)

    def store(self, vector: Any, which: int, *index: Any) -> None:
        self.builder.store(vector, self.lanes(which, *index), align=4)

    def spread(self, which: int, *index: Any) -> Any:
        """One element, in every lane."""
        return self.splat(self.builder.load(self.element(which, *index)))

    def splat(self, value: Any) -> Any:
        vector = self.builder.insert_element(VECTOR(None), value, INT32(0))
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(INT32, LANES)(None))

    def clipped(self, first: Any, count: int, which: int) -> list[Any]:
        """`count` row numbers of an array. At its end the last one repeats, with the same result."""
        last = self.builder.sub(self.length(which), first.type(1))
        rows = [self.builder.add(first, first.type(n)) for n in range(count)]
        return [self.builder.select(self.builder.icmp_signed("<", row, last), row, last) for row in rows]

    def add_product(self, total: Any, left: Any, right: Any) -> None:
        """`total` points to a vector."""
        term = self.builder.fmul(left, right, flags=["contract"])
        self.builder.store(self.builder.fadd(self.builder.load(total), term, flags=["contract"]), total)
