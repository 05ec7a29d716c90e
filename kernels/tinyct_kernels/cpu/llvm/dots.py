"""The sum of four products of 8-bit codes, in each lane of a vector: on each kind of processor.

A weight's four codes fill one word of 32 bits. A path says how it wants a row's four codes, and how it adds
their products to a total. Every path is exact, and so all give the same result, but for one freedom:
a path may also add a term that depends on the row alone, and one that depends on the weight alone.
int8.py finds those by multiplying with zeros, and takes them off.
"""

from tinyct_kernels.cpu.llvm.native import BITS, LANES, Value, call, cast, pick

HALVES = f"<{2 * LANES} x i16>"


def as_bytes(a: Value, b: Value, c: Value, d: Value) -> Value:
    return (a & 255) | (b & 255) << 8 | (c & 255) << 16 | d << 24


class Path:
    rows: int  # of a tile, whose sums must fit the registers
    vectors: int  # across it
    words = 1  # that four codes of a row take

    def of_row(self, *codes: Value) -> list[Value]:
        return [as_bytes(*codes)]

    def of_weight(self, word: Value) -> list[Value]:
        return [word]

    def add(self, total: Value, row: list[Value], weight: list[Value]) -> Value:
        raise NotImplementedError


class VNNI(Path):
    """One instruction does it all, but wants the row's codes unsigned. So each gets 128 more."""

    rows, vectors = 6, 4 if LANES == 16 else 2

    def of_row(self, *codes: Value) -> list[Value]:
        return [as_bytes(*codes) ^ 0x80808080]

    def add(self, total: Value, row: list[Value], weight: list[Value]) -> Value:
        return call(BITS, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", total, *row, *weight)


class Neon(Path):
    """ARM's instruction does it all too, on half a vector at a time."""

    rows, vectors = 4, 2

    def add(self, total: Value, row: list[Value], weight: list[Value]) -> Value:
        def half(lanes: range) -> Value:
            so_far, *words = (pick(x, x, lanes) for x in (total, *row, *weight))
            codes = (cast(word, "<16 x i8>") for word in words)
            return call("<4 x i32>", "llvm.aarch64.neon.sdot.v4i32.v16i8", so_far, *codes)

        return pick(half(range(4)), half(range(4, 8)), range(8))


class Winograd(Path):
    """AVX2's product of bytes saturates, so this takes 16 bits for each, and halves the multiplications:

        (x0 + w1) (x1 + w0) = x0 w0 + x1 w1 + x0 x1 + w0 w1        (Winograd 1968)

    One instruction multiplies two such pairs, and adds them.
    """

    rows, vectors, words = 4, 2, 2

    def of_row(self, *codes: Value) -> list[Value]:
        a, b, c, d = codes
        return [(a & 0xFFFF) | c << 16, (b & 0xFFFF) | d << 16]

    def of_weight(self, word: Value) -> list[Value]:
        halves = cast(word, HALVES)
        return [halves << 8 >> 8, halves >> 8]

    def add(self, total: Value, row: list[Value], weight: list[Value]) -> Value:
        (x0, x1), (w0, w1) = (cast(word, HALVES) for word in row), weight
        return total + call(BITS, "llvm.x86.avx2.pmadd.wd", x0 + w1, x1 + w0)


PATHS = {"AVX512-VNNI": VNNI(), "AVX-VNNI": VNNI(), "AVX2": Winograd(), "NEON dot product": Neon()}
