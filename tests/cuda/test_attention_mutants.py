"""The checks fail when a barrier, a wait or a bounds check is taken out of the tiled kernels."""

import numpy as np
import pytest

import test_attention_kernels as attention
import test_similarity_kernels as similarity
from mutants import survivors

pytestmark = pytest.mark.emulated


def check_attention():
    arrays, settings = attention.case(32, [3, 37], [19, 35], ranks="any", reach=5, rate=0.3)
    attention.check("fma", True, arrays, settings)


def check_several_warps():
    """A short sequence's block is one warp. Where there are no keys, no step has waited for the copies."""
    arrays, settings = attention.case(32, [60, 40], [35, 0], heads=1, reach=5)
    attention.check("fma", False, arrays, settings)


def check_similarity():
    arrays, settings = similarity.case(70, 140, 128, scale=1.0)
    settings["groups"] = np.arange(70), np.arange(140)
    similarity.check("wgmma", arrays, settings, orders=[0, 1])


MUTATIONS = {
    check_attention: [
        ("__syncthreads();  // every thread's copies", "//"),
        ("__syncthreads();  // the tile is full", ""),
        ("__syncthreads();  // the scores' gradients", "//"),
        ("await_copies<STAGES - 2>();", ""),
        ("from, row < end - first)", "from, true)"),
        ("n < end - first", "true"),
        ("if (n < STEP)", ""),
        ("if (row < end - first)", ""),
        ("min(own + row_of(half), own_end - 1)", "own + row_of(half)"),
        ("| (column >= other_end - first(step))", ""),
        ("max(-reach, min(distance, reach))", "distance"),
        ("if (block.exists(half)) levels", "levels"),
        ("if (block.exists(half)) notes", "notes"),
        ("if (u32(column - diagonal) < ROWS)", ""),
    ],
    check_several_warps: [
        ("__syncthreads();  // the diagonals", "//"),
        ("__syncthreads();  // each warp's ends", "//"),
        ("__syncthreads();  // the tile is spare", ""),
    ],
    check_similarity: [
        ("await_products<PENDING>();", ""),
        ("near = count < STEP", "near = false"),
        ("| (column >= count)", ""),
        ("row_of(half), owned - 1)", "row_of(half), 1 << 30)"),
        ("if (row < N)", ""),
    ],
}


@pytest.mark.parametrize("check", MUTATIONS)
def test_no_mutant_survives(check):
    assert survivors(check, MUTATIONS[check]) == []
