"""The similarity kernels against their twin, with each make of the tile products."""

import numpy as np
import pytest

from cuda_checks import assert_kernel_matches_twin
from test_attention import PRODUCTS, using
from tinyct.autograd.similarity import similarity_logsumexp


def case(rows, others, width, kinds=5, scale=10.0):
    rng = np.random.default_rng(width)
    a, b = (rng.normal(size=(count, width)) / width**0.5 for count in (rows, others))
    return [a, b], {"scale": scale, "groups": (rng.integers(0, kinds, rows), rng.integers(0, kinds, others))}


def check(products, arrays, settings, **how):
    with using(products) as dtype:
        assert_kernel_matches_twin(similarity_logsumexp, arrays, settings, dtype, **how)


@pytest.mark.parametrize("products", PRODUCTS)
@pytest.mark.parametrize("rows, others, width", [(131, 270, 128), (70, 67, 300)])
def test_ragged_sizes(products, rows, others, width):
    check(products, *case(rows, others, width))
