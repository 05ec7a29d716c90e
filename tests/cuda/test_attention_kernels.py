"""The attention kernels against their reference op, with each make of the tile products."""

import contextlib
from unittest import mock

import cupy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emulator
import standin
from cuda_checks import BFLOAT16, GPUS, TOLERANCE, assert_kernel_matches_reference, on_device, run_kernel
from op_checks import assert_matches_reference
from op_table import TABLE
from tinyct.autograd.attention import attention
from tinyct.autograd.noise import Noise
from tinyct_kernels.cuda import attention as kernels
from tinyct_kernels.cuda import attention_plan, tile
from tinyct_kernels.cuda.attention_plan import Plan, plan_for
from tinyct_kernels.cuda.attention_shapes import SHAPES, SIZES
from tinyct_kernels.cuda.runtime import Program

PRODUCTS = "fma", "mma", "wgmma"
KINDS = [(products, work == "short", size) for products, work, size in SHAPES if work != "busy"]
EMULATED = cupy.ndarray is standin.ndarray


@contextlib.contextmanager
def using(products, short=None):
    """Use these products on any GPU, and the shapes for short or for long sequences. Gives the dtype."""
    with contextlib.ExitStack() as patches:
        if EMULATED:
            patches.enter_context(mock.patch.object(tile, "for_hopper", as_any_other))
        elif products == "wgmma" and cupy.cuda.Device().compute_capability != "90":
            pytest.skip("needs a Hopper GPU")
        if short is not None:
            patches.enter_context(mock.patch.object(attention_plan, "SHORT", np.inf if short else 0))
        patches.enter_context(mock.patch.object(tile, "products_for", lambda dtype: products))
        yield np.float32 if products == "fma" else BFLOAT16


@contextlib.contextmanager
def as_on_a_t4():
    """Its plain copies and its smaller tiles, on any GPU."""
    t4 = GPUS[75]
    with mock.patch.object(tile, "gpu", lambda: t4), mock.patch.object(emulator, "most_shared", t4.shared):
        yield


def as_any_other(variant):
    return getattr(Program(f"{variant.name}.cu", **variant.defines()), variant.name)


def case(size, lengths, key_lengths=None, heads=2, ranks=None, reach=None, rate=0, **more):
    rng = np.random.default_rng(size)
    cuts, key_cuts = np.cumsum([0, *lengths]), np.cumsum([0, *(key_lengths or lengths)])
    q = rng.normal(size=(cuts[-1], heads * size))
    k, v = rng.normal(size=(2, key_cuts[-1], more.get("kv_heads", heads) * size))
    table = None if reach is None else rng.normal(size=(heads, 2 * reach + 1))
    if ranks == "causal":
        ranks = tuple(np.arange(c[-1]) - np.repeat(c[:-1], np.diff(c)) for c in (cuts, key_cuts))
    elif ranks == "any":
        ranks = rng.integers(-2, 4, len(q)), rng.integers(-1, 4, len(k))  # a query of rank -2 sees nothing
    noise = Noise.at(rng.integers(0, 2**32, len(q), dtype=np.uint32), 7, rate)
    settings = {"heads": heads, "offsets": cuts, "key_offsets": key_cuts, "ranks": ranks, "noise": noise}
    return [q, k, v, table], settings | more


def everything(size):
    return case(size, [3, 0, 9, 131], [70, 5, 0, 150], ranks="any", reach=20, rate=0.3)


def check(products, short, arrays, settings, **how):
    with using(products, short) as dtype:
        assert_kernel_matches_reference(attention, arrays, settings, dtype, parameters=[3], **how)


def shapes(*emulated):
    """Every kind of kernel. Each takes seconds to build for the emulator, which gets only these."""
    rows = [pytest.param(*row, marks=() if row in emulated else pytest.mark.gpu) for row in KINDS]
    return pytest.mark.parametrize("products, short, size", rows)


@shapes(
    ("fma", True, 32),
    ("fma", False, 128),
    ("mma", True, 128),
    ("mma", False, 32),
    ("wgmma", False, 32),
    ("wgmma", False, 128),
)
def test_ranks_table_dropout_and_empty_sequences_at_once(products, short, size):
    check(products, short, *everything(size))


@pytest.mark.parametrize("short, size", [(True, 32), (False, 64), (False, 128)])
def test_the_path_for_sm_75(short, size):
    with as_on_a_t4():
        check("fma", short, *everything(size))


@shapes(("fma", True, 32), ("mma", True, 64), ("wgmma", False, 64))
@pytest.mark.parametrize("ranks", [None, "causal"])
def test_lengths_around_the_tiles(products, short, size, ranks):
    check(products, short, *case(size, [1, 31, 64, 65, 0, 128, 257], heads=1, ranks=ranks), orders=[1])


@shapes(("fma", True, 32), ("mma", False, 32), ("wgmma", False, 32))
def test_grouped_heads_and_a_window(products, short, size):
    more = {"heads": 4, "kv_heads": 2, "window": 9, "reach": 5, "rate": 0.3}
    check(products, short, *case(size, [3, 140], [40, 135], **more), orders=[1])


def test_a_token_sees_its_window_and_nothing_else():
    (q, *_), settings = case(32, [12], heads=1, window=3)
    zeros, eye = cupy.zeros(q.shape, np.float32), on_device(np.eye(12, 32, dtype=np.float32))
    y, _ = kernels.attention(zeros, zeros, eye, **settings)
    assert np.flatnonzero(y.get()[5]).tolist() == [*range(2, 9)]


@pytest.mark.parametrize("of_keys", [False, True])
def test_with_a_window_a_span_does_not_grow_with_the_length(of_keys):
    offsets = np.array([0, 8192])
    spans = Plan((offsets, offsets), None).cut(64, of_keys, 64)
    assert (spans[:, 3] - spans[:, 2]).max() == 3 * 64


@pytest.mark.gpu
@shapes()
@pytest.mark.parametrize("options", [{}, {"ranks": "causal", "rate": 0.1}, {"ranks": "any", "reach": 128}])
def test_on_a_full_gpu(products, short, size, options):
    check(products, short, *case(size, [700, *range(0, 300, 23)], heads=5, **options))


def test_a_table_of_one_entry_has_no_gradient():
    arrays, settings = case(32, [70], reach=0, rate=0.3)
    with using("fma", True):
        assert not run_kernel(attention, [x.astype(np.float32) for x in arrays], settings)[4].any()


@pytest.mark.parametrize("dtype", [np.float32, pytest.param(BFLOAT16, marks=pytest.mark.gpu)])
@given(drawn=st.data())
def test_kernel_matches_reference_on_the_op_table(dtype, drawn):
    arrays, settings = drawn.draw(TABLE["attention"][1])
    sizes = {32} if EMULATED else SIZES
    if arrays[0].shape[1] // settings["heads"] not in sizes:
        rng, size = np.random.default_rng(0), arrays[0].shape[1] // settings["heads"]
        arrays = [*(rng.normal(size=(len(x), x.shape[1] // size * 32)) for x in arrays[:3]), *arrays[3:]]
    with mock.patch.object(attention_plan, "SHORT", np.inf if EMULATED else attention_plan.SHORT):
        assert_kernel_matches_reference(attention, arrays[:4], settings, dtype, parameters=[3], orders=[2])


@shapes(("fma", True, 32), ("wgmma", False, 32))
def test_dropout_draws_exactly_the_mask_of_the_reference(products, short, size):
    """With equal scores and the identity for values, y is the mask, and so is dv for the identity as dy."""
    (q, *_), settings = case(size, [size, size], rate=0.5)
    with using(products, short) as dtype:
        zeros, eye = cupy.zeros(q.shape, dtype), on_device(np.tile(np.eye(size), (2, 2)).astype(dtype))
        y, backward = kernels.attention(zeros, zeros, eye, cupy.zeros((2, 1), np.float32), **settings)
        y, dv = (x.get().reshape(2, size, 2, size) != 0 for x in (y, backward(eye)[2]))
    kept = settings["noise"].mask(np, np.float32, 2, size).reshape(y.shape) != 0
    assert np.array_equal(y, kept) and np.array_equal(dv, kept.swapaxes(1, 3))


@pytest.mark.parametrize("products", ["fma", "wgmma"])
def test_what_sees_nothing_or_is_not_seen_gives_exact_zeros(products):
    arrays, settings = everything(32)
    settings["ranks"][1][::5] = 9
    with using(products, short=products == "fma") as dtype:
        y, dq, dk, dv, _ = run_kernel(attention, [x.astype(dtype) for x in arrays], settings)
    blind, unseen = settings["ranks"][0] == -2, settings["ranks"][1] == 9
    blind[3:12] = unseen[70:75] = True  # the sequences with no keys, and with no queries
    assert not (y[blind].any() or dq[blind].any() or dk[unseen].any() or dv[unseen].any())
    assert y[12:][~blind[12:]].any(axis=1).all()


def test_large_scores_and_a_table_that_hides():
    (q, k, v, table), settings = everything(32)
    table[:, :9], table[0, 30] = -np.inf, 100
    check("fma", True, [q, k, v, table], settings, orders=[0])
    q, k = np.round(q * 4) / 4, np.round(k * 4) / 4  # so that float32 holds their dot products
    q[:, 0], k[:, 0] = 24, -24  # every score is near -100, and its power is 0 in float32
    check("fma", True, [q, k, v, None], settings, orders=[0])


def test_layout_and_a_wider_broadcast_gradient_change_nothing():
    arrays, settings = case(32, [5, 9], reach=2, rate=0.1)
    inputs = [on_device(x.astype(np.float32)) for x in arrays]
    y, backward = kernels.attention(*inputs, **settings)
    expected = y, *backward(cupy.ones(y.shape, y.dtype))[:4]
    y, backward = kernels.attention(*(x.T.copy().T for x in inputs), **settings)
    actual = y, *backward(cupy.broadcast_to(cupy.ones((), np.float64), y.shape))[:4]
    for got, want in zip(actual, expected):
        assert got.dtype == want.dtype and np.array_equal(got.get(), want.get()) and got.base is None


@pytest.mark.parametrize(
    "change", ["bias", "value width", "head size", "float64", "scale", "wide ranks", "no keys"]
)
def test_a_declined_call_goes_to_the_reference(change):
    (q, k, v, _), settings = case(16 if change == "head size" else 32, [4], [0 if change == "no keys" else 4])
    arrays = [
        q,
        k,
        v[:, :8] if change == "value width" else v,
        None,
        v[:2, :16] if change == "bias" else None,
    ]
    settings["scale"] = -0.1 if change == "scale" else None
    settings["ranks"] = (np.arange(4) << 32,) * 2 if change == "wide ranks" else None
    dtype = np.float64 if change == "float64" else np.float32
    assert (
        kernels.attention(*(x if x is None else on_device(x.astype(dtype)) for x in arrays), **settings)
        is None
    )
    assert_matches_reference(attention, arrays, settings, dtype, "cuda", TOLERANCE[np.float32])


@pytest.mark.emulated
def test_nothing_waits_for_the_device():
    arrays, settings = case(32, [6, 11], ranks="causal", reach=2, rate=0.1)
    inputs, before = [on_device(x.astype(np.float32)) for x in arrays], standin.waits
    y, backward = kernels.attention(*inputs, **settings)
    backward(y)
    assert standin.waits == before


@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), min_size=1, max_size=4),
    st.booleans(),
    st.booleans(),
)
def test_a_span_leaves_out_all_that_it_can_at_its_ends(lengths, rising, of_keys):
    rng = np.random.default_rng(np.ravel(lengths))
    offsets = tuple(np.cumsum([0, *side]) for side in zip(*lengths, (1, 1)))
    ranks = [rng.integers(-3, 4, cuts[-1]) + rising * np.arange(cuts[-1]) for cuts in offsets]
    query_sequence, key_sequence = (np.repeat(np.arange(len(c) - 1), np.diff(c)) for c in offsets)
    sees = (ranks[1] <= ranks[0][:, None]) & (key_sequence == query_sequence[:, None])
    sees, owned = sees.T if of_keys else sees, []
    spans = Plan(offsets, ranks).cut(4, of_keys, kernels.NO_WINDOW)
    for own, own_end, other, other_end, clear, clear_end, *_ in spans:
        rows = range(own, min(own + 4, own_end))
        some, every = sees[rows].any(axis=0), sees[rows].all(axis=0)
        assert some[other:other_end].sum() == some.sum() and every[clear:clear_end].all()
        assert other == other_end or some[other if of_keys else other_end - 1]
        assert clear_end - clear == other_end - other or not every[clear - 1 if of_keys else clear_end]
        owned += rows
    assert sorted(owned) == list(range(len(sees)))


def test_a_plan_is_kept_until_its_arrays_change():
    offsets, ranks = np.array([0, 3, 7]), np.arange(7)
    plan = plan_for(offsets, None, (ranks, ranks))
    assert plan_for(offsets.copy(), None, (ranks, ranks.repeat(2)[::2])) is plan
    ranks[2] = 0
    assert plan_for(offsets, None, (ranks, ranks)) is not plan
