"""Compile the kernels that are built on tile.cuh, for the GPU at hand."""

import functools
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np

from tinyct_kernels.cuda.runtime import BFLOAT16, FLOAT32, Array, Kernel, Program, source

LOG2_E = 1.4426950408889634


class Shape(NamedTuple):
    """How a kernel is tiled."""

    rows: int  # that a block owns; it has two threads for each
    step: int  # how many other rows pass at a time
    blocks: int  # that must fit a multiprocessor, which limits the registers
    stages: int = 2


class Variant(NamedTuple):
    """All that a kernel is compiled for."""

    name: str  # of the kernel, and of its file
    products: str  # "fma", "mma" or "wgmma"
    size: int  # the width of a tile
    shape: Shape
    shared: int  # bytes
    flags: tuple[tuple[str, int], ...]

    def defines(self) -> dict[str, object]:
        return {
            "real": "float" if self.products == "fma" else "bf16",
            "MMA": int(self.products == "mma"),
            "WGMMA": int(self.products == "wgmma"),
            "D": self.size,
            "SHARED_BYTES": self.shared,
            **{name.upper(): int(value) for name, value in (*self.shape._asdict().items(), *self.flags)},
        }


class Tiled:
    """A compiled variant. Call it with the blocks and the kernel's arguments."""

    def __init__(self, variant: Variant) -> None:
        self.rows, self.shared = variant.shape.rows, variant.shared
        if variant.products == "wgmma":
            self.kernel = for_hopper(variant)
        else:
            self.kernel = getattr(Program(f"{variant.name}.cu", **variant.defines()), variant.name)

    def __call__(self, blocks: int | tuple[int, ...], *arguments: Any) -> None:
        self.kernel(blocks, 2 * self.rows, *arguments, shared=self.shared)


def for_hopper(variant: Variant) -> Kernel:
    """wgmma needs the target sm_90a, and CuPy always asks for plain sm_90, so this goes to NVRTC itself."""
    nvrtc = cupy.cuda.nvrtc
    options = ["--std=c++17", "-arch=sm_90a", "-ftz=true", "--device-as-default-execution-space"]
    program = nvrtc.createProgram(source(f"{variant.name}.cu", set()), f"{variant.name}.cu", [], [])
    try:
        nvrtc.compileProgram(program, options + [f"-D{n}={value}" for n, value in variant.defines().items()])
        binary = nvrtc.getCUBIN(program) + b"\0"  # CuPy leaves off the last byte, as if of a string
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.cubin")
        path.write_bytes(binary)
        return Kernel(cupy.RawModule(path=str(path)).get_function(variant.name))


@functools.cache
def products_for(dtype: np.dtype) -> str | None:
    """Which make of the products in tile.cuh serves a precision here."""
    hopper = cupy.cuda.Device().compute_capability == "90"
    return {FLOAT32: "fma", BFLOAT16: "wgmma" if hopper else "mma"}.get(dtype)


def row_bytes(products: str, size: int) -> int:
    return size * (4 if products == "fma" else 2)


def can_scale(scale: float) -> bool:
    """The kernels find a row's peak before they scale it, and hold the scale and its inverse in float32."""
    return 1e-20 < scale < 1e20


def fit_int32(*arrays: Array) -> bool:
    """Whether host arrays of ranks or labels keep their values as the kernels' `int`."""
    return all(
        x.dtype.kind in "iub" and x.min(initial=0) >= -(2**31) and x.max(initial=0) < 2**31 for x in arrays
    )
