"""What is asked of every CUDA kernel: to compile cleanly, and to match its float64 reference op."""

import re
from unittest import mock

import ml_dtypes
import numpy as np
from cupy_backends.cuda.libs import nvrtc

import emulator
from op_checks import reference_ops
from tinyct import backend
from tinyct.autograd import Tensor
from tinyct_kernels.cuda.tile import GPU

# CuPy loads NVRTC, and then its builtins, on first use. A second thread could compile between the two.
nvrtc.getVersion()

BFLOAT16 = ml_dtypes.bfloat16
# Against each result's largest element. One rounding to bfloat16 costs up to 2**-8, and a kernel may
# round an operand or what it saves as well as its result.
TOLERANCE = {np.float32: 2e-5, BFLOAT16: 2**-6}


# The most shared memory that a block may have, by NVIDIA's table of compute capabilities.
GPUS = {n: GPU(n, kib << 10) for n, kib in {75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 120: 99}.items()}


def on_device(x):
    return x if x is None else backend.to_device(x, "cuda")


def gradient_for(y):
    return np.asarray(np.random.default_rng(0).integers(-8, 9, y.shape) / 4)  # exact in any precision


def run_kernel(op, arrays, settings):
    """Host copies of the output and of each given input's gradient, from the kernel itself."""
    inputs = [on_device(x) for x in arrays]
    result = backend.kernel(op.__name__, inputs[0])(*inputs, **settings)
    assert result is not None, "the kernel declined"
    y, backward = result
    dy = on_device(gradient_for(y).astype(y.dtype))
    given = [(x, dx, array) for x, dx, array in zip(inputs, backward(dy), arrays) if x is not None]
    assert len(given) == sum(x is not None for x in arrays)
    assert np.array_equal(dy.get(), gradient_for(y)), "dy was changed"
    for x, dx, array in given:
        assert x.get().tobytes() == array.tobytes(), "an input was changed"
        assert dx.shape == x.shape and dx.dtype == x.dtype
    assert y.dtype == (inputs[0].dtype if y.ndim > 1 else np.float32)
    return [a.get().astype(np.float64) for a in (y, *(dx for _, dx, _ in given))]


def run_reference(op, arrays, settings):
    inputs = [x if x is None else Tensor(x.astype(np.float64), requires_grad=True) for x in arrays]
    with reference_ops():
        y = op(*inputs, **settings)
        y.backward(gradient_for(y))
    return [y.data, *(x.grad for x in inputs if x is not None)]


def assert_kernel_matches_reference(op, arrays, settings, dtype, parameters=(), orders=emulator.ORDERS):
    """The inputs at the positions `parameters` stay float32. Every run must give the same bits."""
    kinds = [np.float32 if n in parameters else dtype for n in range(len(arrays))]
    arrays = [x if x is None else x.astype(kind) for x, kind in zip(arrays, kinds)]
    runs = []
    for order in orders:
        with mock.patch.object(emulator, "order", order):
            runs.append(run_kernel(op, arrays, settings))
    for n, (want, got, *again) in enumerate(zip(run_reference(op, arrays, settings), *runs, strict=True)):
        bound = TOLERANCE[dtype] * np.abs(want[np.isfinite(want)]).max(initial=1)
        assert got.shape == want.shape
        np.testing.assert_allclose(got, want, rtol=0, atol=bound, equal_nan=False, err_msg=f"result {n}")
        assert all(np.array_equal(got, other) for other in again), f"result {n} changes from run to run"


def assert_compiles(code, options, architecture, may_spill=0):
    """NVRTC takes the source, as CuPy would give it, and keeps all but `may_spill` bytes in registers.

    Gives the bytes of shared memory that its greediest kernel declares.
    """
    program = nvrtc.createProgram(code, "kernel.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*options, f"-arch={architecture}", "-ftz=true", "--ptxas-options=-v"])
    except nvrtc.NVRTCError as error:
        raise AssertionError(nvrtc.getProgramLog(program)) from error
    log = nvrtc.getProgramLog(program)
    nvrtc.destroyProgram(program)
    spilt = re.findall(r"(\d+) bytes (?:stack frame|spill)", log)
    assert max(map(int, spilt)) <= may_spill, f"{options}\n{log}"
    return max(map(int, re.findall(r"(\d+) bytes smem", log)), default=0)
