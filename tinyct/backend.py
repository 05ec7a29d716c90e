"""Chooses the array module and the kernels. No other file names cupy or tinyct_kernels.

Array code asks `array_module(x)` for NumPy or CuPy and is otherwise the same for both. Every op is
defined by such code, its *reference op*; `kernel` offers a faster one when one is installed.
"""

import contextlib
import functools
import importlib
import importlib.util
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tinyct.errors import TinyctError, check_count, require, warn

Array = Any  # a NumPy or a CuPy array
Item = TypeVar("Item")
Result = TypeVar("Result")
# erf(x) is tanh(x P(x²)) within 2e-7 in float32, for this minimax polynomial P.
ERF = (
    1.128379705,
    0.1027654814,
    -1.843836244e-4,
    -6.257196355e-4,
    8.971261173e-5,
    -5.98569483e-6,
    1.5896047e-7,
)
_forward_only_kernels: ContextVar[dict[str, Any] | None] = ContextVar("forward_only_kernels", default=None)


class Launch(NamedTuple):
    """This process's rank among those that mpiexec or srun started: on all machines, and on this one."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1


def _processes_started() -> int:
    """Return the launcher's count of processes, or 0 if only MPI knows it."""
    # Importing mpi4py starts MPI, which a lone process must not do, so the environment is read instead.
    size = os.environ.get("OMPI_COMM_WORLD_SIZE") or os.environ.get("PMI_SIZE")  # mpiexec, srun --mpi=pmi2
    if not size and "PMIX_RANK" in os.environ:  # srun --mpi=pmix
        return int(os.environ.get("SLURM_STEP_NUM_TASKS") or 0)
    return int(size or 1)


def mpi_world() -> Any:
    """Return MPI's communicator of all the processes, or None if this process is alone."""
    started = _processes_started()
    if started == 1:
        return None
    world = require("mpi4py.MPI", "mpi4py", "training in several processes").COMM_WORLD
    if started not in (0, world.size):
        raise TinyctError(
            f"{started} processes were started and mpi4py sees {world.size}: use its own MPI's mpiexec, "
            "or under Slurm, the other of --mpi=pmi2 and --mpi=pmix"
        )
    return world if world.size > 1 else None


def launch() -> Launch:
    """Return this process's rank. The first call waits until every process has made it."""
    return Launch() if mpi_world() is None else _launch_from_mpi()


@functools.cache
def _launch_from_mpi() -> Launch:
    mpi = importlib.import_module("mpi4py.MPI")
    world = mpi.COMM_WORLD
    machine = world.Split_type(mpi.COMM_TYPE_SHARED)  # the processes that can share memory with this one
    return Launch(world.rank, world.size, machine.rank, machine.size)


def device_of(x: Array) -> str:
    cupy = sys.modules.get("cupy")
    return "cuda" if cupy is not None and isinstance(x, cupy.ndarray) else "cpu"


def array_module(x: Array) -> ModuleType:
    return np if device_of(x) == "cpu" else sys.modules["cupy"]


def device_module(device: str) -> ModuleType:
    """Return the array module of a device, after checking that the device works."""
    if device == "cpu":
        return np
    if device != "cuda":
        raise TinyctError(f"device is 'cpu' or 'cuda', not {device!r} (CUDA_VISIBLE_DEVICES picks the GPU)")
    cupy = require("cupy", "'cupy-cuda13x[ctk]'", "device 'cuda' (with CUDA 12, write cuda12x)")
    try:
        count = cupy.cuda.runtime.getDeviceCount()
        if count > 1 and _processes_started() != 1 and _is_installed("mpi4py"):
            cupy.cuda.runtime.setDevice(launch().local_rank % count)
    except RuntimeError as error:
        raise TinyctError(f"device 'cuda' needs an NVIDIA GPU and its driver: {first_line(error)}") from error
    return cupy


def gpu_name() -> str:
    cuda = device_module("cuda").cuda
    return cuda.runtime.getDeviceProperties(cuda.runtime.getDevice())["name"].decode()


def working_dtype(precision: str, device: str) -> Any:
    """Return the dtype of a model's activations, or None for that of its weights, which are never cast."""
    if precision not in ("float32", "bfloat16", "int8"):
        raise TinyctError(f"precision is 'float32', 'bfloat16' or 'int8', not {precision!r}")
    if precision == "float32" or device != "cuda":  # on a CPU only the products are rounded
        return None
    if precision == "int8":
        raise TinyctError("precision 'int8' is for device 'cpu': on a GPU, use 'bfloat16'")
    capability = device_module(device).cuda.Device().compute_capability
    if int(capability) < 80:
        raise TinyctError(
            f"precision 'bfloat16' needs an Ampere GPU or a later one, and this is sm_{capability}"
        )
    return require("ml_dtypes", "ml_dtypes", "precision 'bfloat16'").bfloat16


def usable_precision(precision: str, device: str) -> str:
    """Return the requested precision, or "float32" if that is faster on this CPU."""
    working_dtype(precision, device)
    if precision == "float32" or device != "cpu":
        return precision
    path = precision_path(precision)
    if path.startswith("float32"):
        warn(f"precision {precision!r} would be slower on this machine, so the model runs in {path}")
        return "float32"
    return precision


def has_int8_kernels(device: str) -> bool:
    return device == "cpu" and not kernels_off() and not precision_path("int8").startswith("float32")


def precision_path(precision: str) -> str:
    """Name the instructions that multiply in "int8" or "bfloat16" on this CPU, or say why float32 runs."""
    if kernels_off():
        return "the reference op (TINYCT_KERNELS=off)"
    obstacle = _obstacle("cpu")
    if obstacle is not None:
        return f"float32 ({obstacle})"
    path = _load("path", "cpu")
    if path is not None and path(precision) is None:
        return f"float32 (this processor has no instructions for {precision} that are faster)"
    if path is None or (precision == "int8" and int8_kernel() is None):
        return f"float32 ({_failures['cpu']})"
    return path(precision)


def int8_kernel() -> Any:
    """Return the class that replaces low_precision.Int8Weight, if there is one."""
    return None if kernels_off() else _load("int8", "cpu")


def out_of_memory(error: BaseException) -> bool:
    """Say whether an error means out of memory. CUDA, cuBLAS and NumPy each have their own words for it."""
    words = (
        "cudaErrorMemoryAllocation",
        "CUDA_ERROR_OUT_OF_MEMORY",
        "CUBLAS_STATUS_ALLOC_FAILED",
        "array is too big",
        "Maximum allowed dimension exceeded",
    )
    return isinstance(error, MemoryError) or any(word in str(error) for word in words)


def to_host(x: Array) -> np.ndarray:
    return np.asarray(x) if device_of(x) == "cpu" else x.get()


def to_device(x: Array, device: str) -> Array:
    return (
        to_host(x)
        if device == "cpu"
        else device_module(device).asarray(x if device_of(x) == "cuda" else to_host(x))
    )


def erf(x: Array) -> Array:
    """Return the error function of x, which NumPy lacks, to the precision of x."""
    if device_of(x) == "cuda":
        return importlib.import_module("cupyx.scipy.special").erf(x)
    if x.dtype == np.float64:
        return np.vectorize(math.erf, otypes=[np.float64])(x)
    with np.errstate(over="ignore"):  # far out the series is infinite, and its tanh is 1
        square = x * x
        series = square * ERF[-1]
        for term in ERF[-2:0:-1]:  # Horner's rule, in place
            series += term
            series *= square
        return np.tanh(x * (series + ERF[0]))


def kernel(name: str, x: Array) -> Callable[..., Any] | None:
    """Return the kernel that replaces the reference op `name` on the device of x, if there is one.

    It takes the op's arguments, with arrays for tensors, and returns None for a call it can't serve.
    """
    kernels = _forward_only_kernels.get()
    if kernels is not None:
        return kernels.get(name)
    return None if kernels_off() else _load(name, device_of(x))


@contextlib.contextmanager
def forward_only(wanted: bool = True) -> Iterator[None]:
    """Use the kernels of cpu/llvm/light.py and no others, for a job on the CPU that needs no gradient.

    They are ready at once, while those of training may first have to be compiled by Numba.
    Without the extra `fast`, those of numpy_only.py take their place.
    """
    kernels: dict[str, Any] | None
    if not wanted:
        kernels = None
    elif kernels_off():
        kernels = {}
    else:
        kernels = _load("light", "cpu") or getattr(_optional("numpy_only"), "KERNELS", {})
    token = _forward_only_kernels.set(kernels)
    try:
        yield
    finally:
        _forward_only_kernels.reset(token)


def kernels_off() -> bool:
    return os.environ.get("TINYCT_KERNELS", "").lower() == "off"


_failures: dict[str, str] = {}  # by device, why a kernel did not load


def _is_installed(package: str) -> bool:
    return sys.modules[package] is not None if package in sys.modules else _is_on_path(package)


@functools.cache  # every call of `encode` asks, and a search of the path takes as long as a short text
def _is_on_path(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def _obstacle(device: str) -> str | None:
    """Return why the device has no kernels, where that is no fault and needs no warning."""
    if not _is_installed("tinyct_kernels"):
        return "the package of kernels is not installed"
    if device != "cpu":
        return None
    if not _is_installed("numba"):
        return "Numba is not installed: pip install numba threadpoolctl"
    if os.environ.get("NUMBA_DISABLE_JIT", "").strip("0 "):  # a kernel cannot run as plain Python
        return "NUMBA_DISABLE_JIT is set"
    return None


def has_fast() -> bool:
    return _is_installed("numba") and _is_installed("threadpoolctl")


@functools.cache
def _load(name: str, device: str) -> Any:
    if _obstacle(device) is not None:
        return None
    try:
        package = importlib.import_module(f"tinyct_kernels.{device}")
        if name not in package.KERNELS:
            return None
        module = importlib.import_module(f"{package.__name__}.{package.KERNELS[name]}")
        return getattr(module, name)
    except Exception as error:  # importing compiles, and a compiler can fail in any way
        if device not in _failures:
            _failures[device] = first_line(error)
            warn(
                f"the {device} kernel for {name} did not load, so its reference op runs: {first_line(error)}"
            )
        return None


def kernel_path(device: str) -> str:
    """Return 'active' if every kernel of the device loads; otherwise 'off' and the reason."""
    if kernels_off():
        return "off (TINYCT_KERNELS=off)"
    obstacle = _obstacle(device)
    if obstacle is not None:
        return f"off ({obstacle})"
    _load("linear", device)
    if device not in _failures:
        for name in importlib.import_module(f"tinyct_kernels.{device}").KERNELS:
            _load(name, device)
    return f"off ({_failures[device]})" if device in _failures else "active"


def _optional(name: str) -> ModuleType | None:
    """Import a module of the kernels' package, or return None: the library works without it."""
    try:
        return importlib.import_module(f"tinyct_kernels.{name}")
    except ModuleNotFoundError:
        return None


def threads(count: int | None) -> contextlib.AbstractContextManager[None]:
    """Within this block, compute on `count` threads; None changes nothing."""
    if count is None:
        return contextlib.nullcontext()
    count = check_count("threads", count, 1, 2**16)
    pool = _optional("pool")
    if pool is None or not pool.has_threadpoolctl():
        warn("NumPy picks its own thread count: pip install threadpoolctl, or set OMP_NUM_THREADS")
    elif not pool.can_limit_blas() and "VECLIB_MAXIMUM_THREADS" not in os.environ:
        warn(
            "this NumPy's BLAS picks its own thread count, and threads= limits only the rest: "
            "for Apple's Accelerate, set VECLIB_MAXIMUM_THREADS"
        )
    return contextlib.nullcontext() if pool is None else pool.threads(count)


def buffer_pool(free: list[np.ndarray]) -> contextlib.AbstractContextManager[None]:
    """Within this block, the CPU's kernels keep the buffers of dead results in `free`, and reuse them."""
    buffers = _optional("buffers")
    return contextlib.nullcontext() if buffers is None else buffers.reusing(free)


def thread_count() -> int:
    pool = _optional("pool")
    return 1 if pool is None else pool.size()


def machine_cores() -> int:
    """Return the number of cores that all processes on this machine share, whatever their CPU affinity."""
    pool = _optional("pool")
    return (os.cpu_count() or 1) if pool is None else pool.within_quota(os.cpu_count() or 1)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item], device: str) -> list[Result]:
    """Return `function` of each item, in order. On the CPU, each thread of the pool takes whole items."""
    pool = _optional("pool") if device == "cpu" and len(items) > 1 else None
    if pool is not None and pool.has_threadpoolctl():
        return pool.run(function, items)
    return [function(item) for item in items]


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
