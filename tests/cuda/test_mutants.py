"""The checks fail when a barrier or a bounds check is taken out of a kernel."""

import numpy as np
import pytest

from cuda_checks import TOLERANCE
from mutants import survivors
from test_adamw import check_adamw
from test_layers import case, check, check_groups

pytestmark = pytest.mark.emulated


def check_ragged(*names):
    for name in names:
        for dtype in TOLERANCE:
            for width in 40, 77:  # with packs, and without
                check(name, *case(name, 19, width), dtype)


def check_sweeps():
    check_ragged("dropout", "glu", "linear", "rotate")
    check_groups(np.float32)


def check_segments():
    check_ragged("embedding", "pool")


def check_layer_norm():
    check_ragged("layer_norm", "rms_norm")


def check_cross_entropy():
    check_ragged("cross_entropy")


def unguarded(next_line):
    return f"if (column >= width) return;\n    {next_line}", next_line


MUTATIONS = {
    check_sweeps: [
        unguarded("MY_ROWS(row, rows)"),
        unguarded("MY_ROWS(row, inner)"),
        unguarded("Pack shift = bias ? load(bias + column) : Pack{};"),
        unguarded("Pack shift = bias ? load(bias + column) : Pack{}, sum"),
        unguarded("int angle"),
        unguarded("int feature"),
        ("row < rows;", "row <= rows;"),
    ],
    check_segments: [
        unguarded("MY_ROWS(e, entries)"),
        ("__syncthreads();  // the ranks", "//"),
        ("column < width ? offsets[n + 1] : start", "offsets[n + 1]"),
        ("rank == 0 && column < width", "rank == 0"),
        ("if (rank < half)", ""),
    ],
    check_layer_norm: [
        ("__syncthreads();  // all are written", ""),
        ("__syncthreads();  // all are read", "//"),
        ("z = {};\n    if (inside)", "z = {};"),
        ("at);\n        if (inside) z =", "at); z ="),
        ("inside ? squares : 0", "squares"),
        ("if (!inside) return;", ""),
        ("inside ? load(weight + column) : Pack{}", "load(weight + column)"),
        ("if (inside) dz =", "dz ="),
        ("if (!inside) continue;", ""),
        ("if (inside) store", "store"),
        ("if (inside && dbias)", "if (dbias)"),
    ],
    check_cross_entropy: [(" if (column < (int)width)", "")],
    check_adamw: [
        ("min(p.size - start, (i64)CHUNK)", "CHUNK"),
        ("i < (int)p.size; i += 256) sum", "i <= (int)p.size; i += 256) sum"),
        ("i < (int)p.size; i += 256) {", "i <= (int)p.size; i += 256) {"),
    ],
}


@pytest.mark.parametrize("check", MUTATIONS)
def test_no_mutant_survives(check):
    assert survivors(check, MUTATIONS[check]) == []
