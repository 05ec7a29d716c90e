"""The variants of attention and similarity compile, keep to their registers and fit their GPUs."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from cuda_checks import GPUS, assert_compiles
from test_attention_kernels import KINDS
from tinyct_kernels.cuda import attention_shapes, similarity
from tinyct_kernels.cuda.runtime import source

IS_LONG = os.environ.get("HYPOTHESIS_PROFILE") == "long"
TARGETS = [("fma", n) for n in GPUS] + [("mma", n) for n in GPUS if n >= 80] + [("wgmma", 90)]
WHOLE = [("fma", 75), ("fma", 90), ("mma", 80), ("wgmma", 90)]  # every shape is in one of these
SOME_EXTRAS = [(False, False, False, False), (True, True, False, False), (True, True, True, True)]


def may_spill(variant):
    """Bytes. Heads of 128 leave no register free, either for a window or groups, or for sm_120's compiler."""
    flags = dict(variant.flags)
    needs_more = flags.get("has_window") or flags.get("has_groups") or variant.gpu.capability == 120
    return 64 if variant.size == 128 and needs_more else 0


def variants(products, gpu, extras):
    kinds = [kind for kind in KINDS if kind[0] == products]
    for name, kind, flags in itertools.product(attention_shapes.PASSES, kinds, extras):
        yield attention_shapes.variant(name, *kind, attention_shapes.Extras(*flags), gpu)
    for result, wide in itertools.product(("y", "da", "db", "both"), (False, True)):
        yield similarity.variant(result, products, wide, gpu)


def every_variant(products, gpu):
    return list(variants(products, gpu, list(itertools.product((False, True), repeat=4))))


@pytest.mark.emulated
@pytest.mark.parametrize("products, capability", TARGETS)
def test_variants_compile_and_keep_to_their_registers(products, capability):
    """For the other targets, only each kernel's largest variant is compiled."""
    gpu = GPUS[capability]
    if IS_LONG:
        chosen = every_variant(products, gpu)
    elif (products, capability) in WHOLE:
        chosen = list(variants(products, gpu, SOME_EXTRAS))
    else:
        by_size = sorted(every_variant(products, gpu), key=lambda variant: (variant.shared, variant.flags))
        chosen = list({variant.name: variant for variant in by_size}.values())

    def check(variant):
        options = ["--std=c++17", *(f"-D{name}={value}" for name, value in variant.defines().items())]
        architecture = "sm_90a" if products == "wgmma" else f"sm_{capability}"
        code = source(f"{variant.name}.cu", set())
        declared = assert_compiles(code, options, architecture, may_spill(variant))
        assert declared + variant.shared <= gpu.shared, variant

    with ThreadPoolExecutor() as pool:
        assert len(list(pool.map(check, chosen))) >= 5


@pytest.mark.parametrize("products, capability", TARGETS)
def test_every_variant_fits_in_shared_memory_and_only_a_t4_needs_smaller_tiles(products, capability):
    ours, roomiest = (every_variant(products, GPUS[n]) for n in (capability, 90))
    assert max(variant.shared for variant in ours) <= GPUS[capability].shared
    assert ([x.shape for x in ours] == [x.shape for x in roomiest]) == (capability != 75)
