"""The CUDA back end's tests. With a GPU they run on it; without one, on a stand-in and an emulator.

    standin.py     takes CuPy's place. In a subprocess: `import standin; standin.install()`.
    emulator.py    runs a `.cu` file on the CPU when the real launch code asks for it.
    emulator.h     the hardware: barriers, shuffles, shared memory. A kernel's inline PTX goes in small
                   helpers; under `#ifdef EMULATED` it includes a `.h` of this folder instead, which can
                   build them on `emulator::warp_exchange` and `emulator::block_exchange`.
    cuda_checks.py `assert_kernel_matches_reference`, which tries every order of warps, and `assert_compiles`.
    mutants.py     `survivors`: runs a check under AddressSanitizer, then again with each line broken.

Start a kernel with `KERNEL(threads) name(` at the start of a line and outside any `#if`. Blocks have one
dimension and whole warps. Every lane must reach a shuffle, and every thread a barrier: none may leave early.

Mark a test `emulated` or `gpu` if it makes sense only there. Builds are kept in build/emulated.
On a GPU, bench/gpu.sh also runs some of these tests under compute-sanitizer.
"""

import pytest

import standin

EMULATED = standin.install()


def pytest_configure(config):
    config.addinivalue_line("markers", "emulated: runs only without a GPU")
    config.addinivalue_line("markers", "gpu: runs only with a GPU")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu" if EMULATED else "emulated"):
        pytest.skip("needs a GPU" if EMULATED else "needs the emulator")


def pytest_report_header():
    return "cuda: " + ("emulated on the CPU" if EMULATED else "on a GPU")
