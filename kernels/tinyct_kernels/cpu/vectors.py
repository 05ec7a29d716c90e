"""LLVM's portable vectors, for the few loops that must keep their sums in registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from tinyct_kernels.cpu.jit import helper

LANES = 16
AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]  # 32 registers of that size
VECTOR, INT32 = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)


@helper
def aligned(size: Any) -> Any:
    """Room that starts on a cache line, so that no vector straddles two."""
    room = np.empty(size + LANES, np.float32)
    return room[-np.int64(room.ctypes.data) // 4 % LANES :]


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
