"""What a call of CUDA attention costs in Python, with no GPU: python bench/gpu_host.py

CuPy is replaced by a stub whose arrays hold nothing and whose launches do nothing. So what CuPy itself takes
to allocate and to launch is left out. To compare with another version of tinyct, put that first on
PYTHONPATH. It needs ml_dtypes.
"""

import sys
import time
import timeit
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np

from harness import print_table, processor

TOKENS, HEADS, SIZE = 16_384, 16, 64


class Array:
    flags = SimpleNamespace(c_contiguous=True)
    data = SimpleNamespace(ptr=0)

    def __init__(self, shape, dtype):
        self.shape = shape
        self.dtype = dtype
        self.size = shape[0]

    def __len__(self):
        return self.shape[0]

    def astype(self, dtype, **_):
        return self


def asarray(x, dtype=None, **_):
    return x if type(x) is Array else Array(x.shape, dtype or x.dtype)


def install_stub():
    kernel = SimpleNamespace(kernel=lambda *_: None)
    module = SimpleNamespace(compile=lambda: None, get_function=lambda _: kernel)
    gpu = SimpleNamespace(compute_capability="80", attributes={"MaxSharedMemoryPerBlockOptin": 163 << 10})
    sys.modules["cupy"] = SimpleNamespace(
        ndarray=Array,
        empty=Array,
        asarray=asarray,
        RawKernel=object,
        RawModule=lambda **_: module,
        cuda=SimpleNamespace(Device=lambda: gpu, runtime=SimpleNamespace(getDevice=lambda: 0)),
        __spec__=ModuleSpec("cupy", None),
    )


def row(length, has_extras):
    from tinyct import Tensor
    from tinyct.autograd.attention import attention
    from tinyct.autograd.noise import Noise

    q, k, v = (Tensor(Array((TOKENS, HEADS * SIZE), np.dtype(np.float32)), True) for _ in range(3))
    settings = {"heads": HEADS, "offsets": np.arange(0, TOKENS + 1, length)}
    if has_extras:
        positions = np.arange(TOKENS) % length
        settings |= {
            "ranks": (positions, positions),
            "noise": Noise(np.arange(TOKENS, dtype=np.uint32), 1, 0.1),
        }

    def call():
        attention(q, k, v, **settings)._backward(q.data)

    call()  # the first layer of a batch makes the plan, and the others find it
    seconds = min(timeit.repeat(call, timer=time.thread_time, number=200, repeat=30)) / 200
    return [f"{TOKENS // length} x {length}" + ", causal, with dropout" * has_extras, f"{1e6 * seconds:.1f}"]


def main():
    install_stub()
    print(processor(), end="\n\n")
    cases = [(128, False), (128, True), (32, False)]
    print_table(["Sequences x tokens", "Forward and backward, µs"], (row(*case) for case in cases))


if __name__ == "__main__":
    main()
