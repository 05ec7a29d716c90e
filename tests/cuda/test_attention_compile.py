"""The variants of attention and similarity compile, keep to their registers and fit their GPUs."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from cuda_checks import assert_compiles
from test_attention_kernels import KINDS
from tinyct_kernels.cuda import attention_shapes, similarity
from tinyct_kernels.cuda.runtime import source

EXTRAS = [(False, False), (True, True)]  # a position table, and dropout
if os.environ.get("HYPOTHESIS_PROFILE") == "long":
    EXTRAS += [(False, True), (True, False)]
VARIANTS = [
    *(
        attention_shapes.variant(name, *kind, *extras)
        for name, kind, extras in itertools.product(attention_shapes.PASSES, KINDS, EXTRAS)
    ),
    *(similarity.variant(result, *row) for result in ("y", "da", "db", "both") for row in similarity.SHAPES),
]
TARGETS = [("fma", "sm_80"), ("fma", "sm_90"), ("mma", "sm_80"), ("mma", "sm_90"), ("wgmma", "sm_90a")]


@pytest.mark.emulated
@pytest.mark.parametrize("products, architecture", TARGETS)
def test_no_variant_spills(products, architecture):
    def check(variant):
        options = ["--std=c++17", *(f"-D{name}={value}" for name, value in variant.defines().items())]
        assert_compiles(source(f"{variant.name}.cu", set()), options, architecture)

    with ThreadPoolExecutor() as pool:
        assert len(list(pool.map(check, [variant for variant in VARIANTS if variant.products == products])))


def test_every_variant_fits_in_shared_memory():
    for variant in VARIANTS:  # 99 KB is the least that a block may have on any GPU since Ampere
        assert variant.shared <= (227 if variant.products == "wgmma" else 99) << 10, variant
