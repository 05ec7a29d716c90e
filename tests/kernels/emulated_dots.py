"""Run the int8 kernels as another processor would: python emulated_dots.py PATH.

Its instruction is spelt out in portable code, from the maker's description, and all else is the real kernel.
The real instruction is compiled too, for that processor, though not run.
"""

import sys

import llvmlite.binding as llvm
import numpy as np

from tinyct.autograd.low_precision import HADAMARD, Int8Weight
from tinyct_kernels.cpu.llvm import processor

# For each path: a triple, a processor, its features, and the instruction that its code must have.
MACHINES = {
    "AVX512-VNNI": ("x86_64-linux", "znver4", "+avx2,+avx512f,+avx512vnni", "vpdpbusd\t%zmm"),
    "AVX-VNNI": ("x86_64-linux", "alderlake", "+avx2,+avxvnni", "vpdpbusd\t%ymm"),
    "AVX2": ("x86_64-linux", "haswell", "+avx2", "vpmaddwd\t%ymm"),
    "NEON dot product": ("aarch64-linux", "neoverse-n1", "+dotprod", "sdot\tv"),
}


def sums_of_products(a, b, count, width, extend_a):
    """a and b are words of `count` integers each. Each lane's products, added up in 32 bits."""
    from tinyct_kernels.cpu.llvm.native import cast, pick

    narrow, wide = f"<{count * width} x i{32 // count}>", f"<{count * width} x i32>"
    products = cast(cast(a, narrow), wide, extend_a) * cast(cast(b, narrow), wide, "sext")
    first, *rest = (pick(products, products, range(n, count * width, count)) for n in range(count))
    return sum(rest, first)


def spelt_out(kind, intrinsic, *arguments):
    width = int(kind[1:].split()[0])
    if "pmadd.wd" in intrinsic:
        return sums_of_products(*arguments, 2, width, "sext")
    total, a, b = arguments
    return total + sums_of_products(a, b, 4, width, "zext" if "vpdpbusd" in intrinsic else "sext")


def check(packed):
    """Against the reference op. Rows of whole codes, turned back by the rotation, must come out exactly."""
    rng = np.random.default_rng(0)
    for N, K, M in (1, 64, 64), (13, 384, 192), (203, 100, 70):
        x, weight, bias = (rng.standard_normal(shape, np.float32) for shape in [(N, K), (M, K), M])
        errors = np.abs(packed(weight)(x, bias) - Int8Weight(weight)(x, bias))
        assert np.median(errors) < 1e-5 and errors.max() < 0.1, errors.max()  # a tie may round either way

    codes = rng.integers(-127, 128, (2, 23, 3072))
    codes[:, :, 0] = 127
    codes[:, :2] = [[127], [-127]]  # where a product of bytes saturates; VNNI reads 127 as 255
    x, weight = (np.float32(each.reshape(-1, 64) @ HADAMARD).reshape(23, -1) for each in codes)
    np.testing.assert_array_equal(packed(weight)(x, None), np.float32(codes[0] @ codes[1].T))

    x[3, 5], x[4], x[5, 9] = np.nan, 0, np.inf
    y = packed(weight)(x, None)
    assert (np.isfinite(y).any(axis=1) == ~np.isin(range(23), [3, 5])).all() and not y[4].any()


def main(path):
    triple, name, features, instruction = MACHINES[path]
    processor.has = lambda feature: f"+{feature}" in features.split(",")
    assert processor.path("int8") == path
    from tinyct_kernels.cpu.llvm import dots, native, programs

    real_call, write, sources = dots.call, native.write, []

    def write_both(heading, body):
        dots.call = real_call
        sources.append(write(heading, body))
        dots.call = spelt_out
        return write(heading, body)

    programs.native.write = write_both
    from tinyct_kernels.cpu.llvm import int8

    check(int8.Packed)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(name, features)
    for source in sources[-3:]:
        assembly = machine.emit_assembly(llvm.parse_assembly(source))
    assert instruction in assembly


if __name__ == "__main__":
    main(sys.argv[1])
