"""The attention kernels against their twin, with each make of the tile products."""

import contextlib
from unittest import mock

import cupy
import numpy as np
import pytest

import standin
from cuda_checks import BFLOAT16, assert_kernel_matches_twin, on_device, run_kernel
from tinyct.autograd.attention import attention
from tinyct.autograd.noise import Noise
from tinyct_kernels.cuda import attention as kernels
from tinyct_kernels.cuda import tile
from tinyct_kernels.cuda.runtime import Program

PRODUCTS = "fma", "mma", "wgmma"


@contextlib.contextmanager
def using(products):
    """Make the tiled kernels use these products, whatever the GPU. Gives the precision that they take."""
    with contextlib.ExitStack() as patches:
        if products == "wgmma" and cupy.ndarray is standin.ndarray:
            patches.enter_context(mock.patch.object(tile, "for_hopper", as_any_other))
        elif products == "wgmma" and cupy.cuda.Device().compute_capability != "90":
            pytest.skip("needs a Hopper GPU")
        patches.enter_context(mock.patch.object(tile, "products_for", lambda dtype: products))
        yield np.float32 if products == "fma" else BFLOAT16


def as_any_other(variant):
    return getattr(Program(f"{variant.name}.cu", **variant.defines()), variant.name)


def case(size, lengths, key_lengths=None, heads=2, ranks=None, reach=None, rate=0):
    rng = np.random.default_rng(size)
    cuts, key_cuts = np.cumsum([0, *lengths]), np.cumsum([0, *(key_lengths or lengths)])
    q, (k, v) = rng.normal(size=(cuts[-1], heads * size)), rng.normal(size=(2, key_cuts[-1], heads * size))
    table = None if reach is None else rng.normal(size=(heads, 2 * reach + 1))
    if ranks == "causal":
        ranks = tuple(np.arange(c[-1]) - np.repeat(c[:-1], np.diff(c)) for c in (cuts, key_cuts))
    elif ranks == "any":
        ranks = rng.integers(-2, 4, len(q)), rng.integers(-1, 4, len(k))  # a query of rank -2 sees nothing
    noise = Noise.at(rng.integers(0, 2**32, len(q), dtype=np.uint32), 7, rate)
    return [q, k, v, table], {
        "heads": heads,
        "offsets": cuts,
        "key_offsets": key_cuts,
        "ranks": ranks,
        "noise": noise,
    }


def check(products, arrays, settings, **how):
    with using(products) as dtype:
        assert_kernel_matches_twin(attention, arrays, settings, dtype, parameters=[3], **how)


@pytest.mark.parametrize("products", PRODUCTS)
@pytest.mark.parametrize("size", [32, 64, 128])
def test_everything_at_once(products, size):
    check(products, *case(size, [3, 0, 9, 131], [70, 5, 0, 150], ranks="any", reach=20, rate=0.3))


@pytest.mark.parametrize("products", PRODUCTS)
@pytest.mark.parametrize("ranks", [None, "causal"])
def test_lengths_around_the_tiles(products, ranks):
    check(products, *case(64, [1, 63, 64, 65, 0, 128, 257], heads=1, ranks=ranks), orders=[1])
