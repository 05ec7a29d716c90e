"""cupy.RawModule without a GPU: g++ builds a kernel's source with emulator.h, and ctypes launches it.

A launch is refused if a GPU would refuse it, or if its arguments are not of the kernel's types.
"""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

HERE = Path(__file__).parent
BUILDS = HERE.parents[1] / "build" / "emulated"
ORDERS = 0, 1, 2  # of blocks, warps and lanes: forward, backward, and from the middle round
TYPES = {
    "float": np.float32,
    "double": np.float64,
    "bf16": ml_dtypes.bfloat16,
    "int": np.int32,
    "unsigned int": np.uint32,
    "long long int": np.int64,
    "bool": np.bool_,
}

order = 0
mutation = None  # (old, new): what to change in every source that holds `old`
launches = 0
most_shared = 163 << 10  # bytes for a block, as on sm_80


@functools.cache
def build(code, options):
    flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-fno-strict-aliasing", "-fcf-protection=none"]
    flags += [
        "-fno-gnu-unique",
        "-fno-exceptions",
        *(option for option in options if option.startswith("-D")),
    ]
    if "asan" in os.environ.get("LD_PRELOAD", ""):
        flags += ["-fsanitize=address,alignment", "-fsanitize-undefined-trap-on-error"]
    names = re.findall(r"^KERNEL\(.*?\)\s+(\w+)\(", code, re.MULTILINE)
    text = "\n".join(['#include "emulator.h"', "#line 1", code, *(f"EXPORT({name})" for name in names)])
    headers = [path.read_text() for path in sorted(HERE.glob("*.h"))]
    library = BUILDS / f"{hashlib.sha256(repr((text, flags, headers)).encode()).hexdigest()[:24]}.so"
    if not library.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILDS) as folder:
            command = ["g++", *flags, f"-I{HERE}", "-xc++", "-", "-o", f"{folder}/built.so"]
            environment = {**os.environ, "LD_PRELOAD": ""}
            done = subprocess.run(command, input=text, text=True, capture_output=True, env=environment)
            if done.returncode:
                raise SyntaxError(done.stderr)
            os.replace(f"{folder}/built.so", library)
    return ctypes.CDLL(str(library))


class RawModule:
    def __init__(self, *, code, options=()):
        self.code, self.options = code, options

    def compile(self):
        """Left to the first launch, since a test needs few of the variants."""

    def get_function(self, name):
        return RawKernel(self, name)


class RawKernel:
    def __init__(self, module, name):
        self.module, self.name = module, name
        self.max_dynamic_shared_size_bytes = 48 << 10

    def kernel(self, grid, block, args, shared_mem=0):
        global launches
        launches += 1
        code = self.module.code.replace(*mutation) if mutation else self.module.code
        library, grid, (threads,) = build(code, self.module.options), (*grid, 1, 1)[:3], block
        assert min(grid) > 0 and grid[0] < 2**31 and max(grid[1:]) < 2**16, f"a grid of {grid}"
        assert 0 < threads <= 1024 and threads % 32 == 0, f"a block of {threads}"
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= most_shared, "too much shared memory"
        values = [self.argument(*pair) for pair in zip(parameters(library, self.name), args, strict=True)]
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        sizes = (ctypes.c_uint * 5)(*grid, threads, shared_mem)
        line = library[f"launch_{self.name}"](pointers, sizes, order)
        assert not line, f"in {self.name}, not every thread reaches: {code.splitlines()[line - 1].strip()}"

    def argument(self, kind, value):
        """The bytes that CuPy would pass. An array with gaps must be given as its `.data`."""
        wanted = TYPES.get(kind.rstrip("*"))  # a pointer to anything else takes any array
        problem = f"{self.name} takes {kind}, and was given {type(value)} of {getattr(value, 'dtype', value)}"
        if not kind.endswith("*"):
            assert isinstance(value, int | float | np.generic) and np.array(value).dtype == wanted, problem
            return np.array(value)
        if hasattr(value, "dtype"):
            assert hasattr(value.data, "ptr") and (wanted is None or value.dtype == wanted), problem
            assert value.flags.c_contiguous, f"{self.name} was given an array that is not contiguous"
            value = value.data
        return np.array(0 if value is None else value.ptr, np.uint64)


@functools.cache
def parameters(library, name):
    signature = library[f"signature_{name}"]
    signature.restype = ctypes.c_char_p
    return re.search(r"F = void\((.*)\)", signature().decode())[1].replace("const ", "").split(", ")
