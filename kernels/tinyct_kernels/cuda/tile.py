"""Compile the kernels that are built on tile.cuh, for the GPU at hand."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np

from tinyct_kernels.cuda.runtime import BFLOAT16, FLOAT32, Array, Kernel, Program, launch, source

LOG2_E = 1.4426950408889634


class GPU(NamedTuple):
    capability: int  # 75 for sm_75
    shared: int  # the most bytes of shared memory that a block may have


@functools.cache
def gpu() -> GPU:
    device = cupy.cuda.Device()
    return GPU(int(device.compute_capability), device.attributes["MaxSharedMemoryPerBlockOptin"])


class Shape(NamedTuple):
    """How a kernel is tiled."""

    rows: int  # that a block owns; it has two threads for each
    step: int  # how many other rows pass at a time
    blocks: int  # that must fit a multiprocessor, which limits the registers
    stages: int = 2

    def fitted(self, bytes_for: Callable[["Shape"], int], gpu: GPU) -> "Shape":
        """Halve the step and the rows in turns, until a block fits the GPU's shared memory."""
        shape = self
        while bytes_for(shape) > gpu.shared:
            if shape.rows > 2 * shape.step:
                shape = shape._replace(rows=shape.rows // 2)
            else:
                shape = shape._replace(step=shape.step // 2)
        return shape


class Variant(NamedTuple):
    """All that a kernel is compiled for."""

    name: str  # of the kernel, and of its file
    products: str  # "fma", "mma" or "wgmma"
    size: int  # the width of a tile
    shape: Shape
    shared: int  # bytes
    flags: tuple[tuple[str, int], ...]
    gpu: GPU

    def defines(self) -> dict[str, object]:
        return {
            "real": "float" if self.products == "fma" else "bf16",
            "MMA": int(self.products == "mma"),
            "WGMMA": int(self.products == "wgmma"),
            "PLAIN_COPIES": int(self.gpu.capability < 80),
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

    def over(self, blocks: int) -> Callable[[tuple[Any, ...], int], None]:
        """CuPy's own launch of so many blocks, which still takes the arguments and the shared bytes."""
        self.kernel.allow(self.shared)
        return functools.partial(launch, self.kernel.launch, (blocks,), (2 * self.rows,))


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
    capability = gpu().capability
    if dtype == BFLOAT16 and capability >= 80:
        return "wgmma" if capability == 90 else "mma"
    return "fma" if dtype == FLOAT32 else None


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
