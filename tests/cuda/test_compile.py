"""Every variant of every kernel compiles with NVRTC, which needs no GPU, and keeps to its registers."""

import runpy
from unittest import mock

import pytest

import emulator
from cuda_checks import GPUS, assert_compiles
from tinyct_kernels import cuda


@pytest.mark.emulated
@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("capability", GPUS)
@pytest.mark.parametrize(
    "name", sorted({*cuda.KERNELS.values(), "attention_groups"} - {"attention", "similarity", "replay"})
)
def test_what_a_module_compiles_on_import_does_not_spill_and_fits(name, capability):
    """The two that are tiled have a file of their own."""
    with mock.patch.object(emulator.RawModule, "compile", autospec=True) as compiled:
        runpy.run_module(f"{cuda.__name__}.{name}")
    assert compiled.call_count
    for call in compiled.call_args_list:
        may_spill = 16 if (name, capability) == ("layer_norm", 120) else 0  # its backward pass, in bfloat16
        declared = assert_compiles(call.args[0].code, call.args[0].options, f"sm_{capability}", may_spill)
        assert declared <= GPUS[capability].shared


@pytest.mark.parametrize(
    "body", ["x[0] = INFINITY;", "float a[99] = {}; a[int(x[0])] = x[1]; x[0] = a[int(x[2])];"]
)
def test_what_only_gcc_takes_and_an_array_outside_the_registers_are_caught(body):
    with pytest.raises(AssertionError, match="INFINITY|stack frame"):
        assert_compiles(f'extern "C" __global__ void f(float* x) {{ {body} }}', (), "sm_80")
