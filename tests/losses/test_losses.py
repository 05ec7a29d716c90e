import tracemalloc

import numpy as np
import pytest

from tinyct import Tensor, TinyctError, gradcheck
from tinyct.losses import (
    align_uniform,
    alignment,
    debiased,
    info_nce,
    nce,
    nt_logistic,
    nt_xent,
    pair_margin,
    r_drop,
    semi_hard_triplet,
    supervised_contrastive,
    triplet,
    uniformity,
)
from tinyct.nn import concatenate

LOSSES = {  # each as a function of two views and a temperature
    "nt_xent": nt_xent,
    "nt_xent, dot": lambda a, b, t=2: nt_xent(a, b, max(t, 1), similarity="dot"),
    "info_nce": info_nce,
    "info_nce, negatives": lambda a, b, t=0.2: info_nce(a, b, t, negatives=b[::-1], negative_weight=3),
    "debiased": debiased,
    "debiased, floor": lambda a, b, t=0.5: debiased(a, a + b / 2, t, tau_plus=0.25, more_views=[a + b]),
    "supervised": lambda a, b, t=0.1: supervised_contrastive(concatenate(a, b), [*"aabbbcddeeef"], t),
    "nce": lambda a, b, _=None: nce(a, -2.0) + nce(b, -1.0),
    "nt_logistic": nt_logistic,
    "nt_logistic, mined": lambda a, b, t=0.5: nt_logistic(a, b, t, semi_hard=True),
    "semi_hard_triplet": lambda a, b, _=None: semi_hard_triplet(a, b),
    "triplet": lambda a, b, _=None: triplet(a, b, b[::-1]),
    "pair_margin": lambda a, b, _=None: pair_margin(a, b, [0, 1, 0, 0, 0.5, 1], margin=3),
    "r_drop": lambda a, b, _=None: r_drop(a, b, [0, 1, 2, 3, 4, 0]),
    "alignment, alpha 1": lambda a, b, _=None: alignment(a, b, alpha=1),
    "align_uniform": lambda a, b, _=None: align_uniform(a, b),
}
A, B = np.random.default_rng(0).normal(size=(2, 6, 5))


def unit(x):
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def picking(logits, targets):
    return np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(logits)), targets])


def test_values_match_the_papers_formulas():
    a, b, rows = unit(A), unit(B), unit(np.concatenate([A, B]))
    assert info_nce(A, B, 0.2).item() == pytest.approx(picking(a @ b.T / 0.2, np.arange(6)))
    logits = np.where(np.eye(12), -np.inf, rows @ rows.T / 0.2)
    assert nt_xent(A, B, 0.2).item() == pytest.approx(picking(logits, (np.arange(12) + 6) % 12))
    assert alignment(A, B).item() == pytest.approx(((a - b) ** 2).sum(axis=1).mean())
    distances = ((a[:, None] - a) ** 2).sum(axis=2)[np.triu_indices(6, 1)]
    assert uniformity(A).item() == pytest.approx(np.log(np.exp(-2 * distances).mean()))


def test_invariants():
    same = np.ones((4, 3))
    assert nt_xent(same, same).item() == pytest.approx(np.log(7))
    assert info_nce(same, same).item() == pytest.approx(np.log(4))
    assert nt_xent(A, B).item() == pytest.approx(nt_xent(B, A).item())
    assert uniformity(np.eye(5)).item() == pytest.approx(-4)


def stacked_cosines(a=A, b=B):
    """Each row's cosine to its positive, (2N,), and to its negatives, (2N, 2N - 2)."""
    rows = unit(np.concatenate([a, b]))
    cosines, partner = rows @ rows.T, np.roll(np.eye(len(rows), dtype=bool), len(a), axis=1)
    return cosines[partner], cosines[~partner & (np.eye(len(rows)) == 0)].reshape(len(rows), -1)


def test_nce():
    log_q = -np.abs(A)
    assert nce(log_q, log_q).item() == pytest.approx(np.log(5) + 4 * np.log(1 + 1 / 4))
    p = np.exp(B) / (np.exp(B) + 4 * np.exp(log_q))
    assert nce(B, log_q).item() == pytest.approx(-(np.log(p[:, 0]) + np.log(1 - p[:, 1:]).sum(axis=1)).mean())


def test_nt_logistic():
    assert nt_logistic(np.eye(6)[:3], np.eye(6)[3:]).item() == pytest.approx(2 * np.log(2))
    positive, negatives = stacked_cosines()
    expected = np.logaddexp(0, -2 * positive).mean() + np.logaddexp(0, 2 * negatives).mean()
    assert nt_logistic(A, B).item() == pytest.approx(expected)


@pytest.mark.parametrize("margin", [0.05, 0.4])
def test_mining_takes_the_nearest_semi_hard_negative_and_skips_rows_with_none(margin):
    positive, negatives = stacked_cosines()
    mined = [
        (p, max(n)) for p, row in zip(positive, negatives) if (n := [s for s in row if p - margin < s < p])
    ]
    losses = [n - p + margin for p, n in mined]
    assert 0 < len(mined) < 12 and min(losses) > 0 and max(losses) < margin
    assert semi_hard_triplet(A, B, margin).item() == pytest.approx(np.mean(losses))
    expected = np.logaddexp(0, -2 * positive).mean() + sum(np.logaddexp(0, 2 * n) for _, n in mined) / 12
    assert nt_logistic(A, B, semi_hard=True, margin=margin).item() == pytest.approx(expected)


@pytest.mark.parametrize("tau_plus", [0, 0.1, 0.3])
@pytest.mark.parametrize("more", [[], [A + B, A - B]])
def test_debiased(tau_plus, more):
    b = A + B / 2
    positive, negatives = stacked_cosines(A, b)
    others = [(unit(np.concatenate([A, b])) * np.tile(unit(x), (2, 1))).sum(axis=1) for x in more]
    g = np.exp(2 * negatives).mean(axis=1) - tau_plus * np.exp(2 * np.array([positive, *others])).mean(axis=0)
    g = g / (1 - tau_plus)
    assert (g < np.exp(-2)).any() == (tau_plus == 0.3)
    expected = np.log(1 + 10 * np.maximum(g, np.exp(-2)) / np.exp(2 * positive)).mean()
    assert debiased(A, b, tau_plus=tau_plus, more_views=more).item() == pytest.approx(expected)
    assert tau_plus or expected == pytest.approx(nt_xent(A, b, 0.5).item())


def test_supervised_contrastive():
    both = np.concatenate([A, B])
    assert supervised_contrastive(both, [*range(6)] * 2).item() == pytest.approx(nt_xent(A, B).item())
    logits = np.where(np.eye(3), -np.inf, unit(A[:3]) @ unit(A[:3]).T / 0.1)
    assert supervised_contrastive(A[:3], [7, 7, 9]).item() == pytest.approx(picking(logits[:2], [1, 0]))


@pytest.mark.parametrize("weight", [1, 0.2, 5])
def test_every_hard_negative_is_a_column_and_a_rows_own_is_weighted(weight):
    logits = unit(A) @ unit(np.concatenate([B, A + B])).T / 0.2 + np.log(weight) * np.eye(6, 12, 6)
    logits[0, 6] = logits[1, 8] = -np.inf  # these two negatives repeat a positive
    groups = [*range(6), 0, 7, 1, 9, 10, 11]
    loss = info_nce(A, B, 0.2, negatives=A + B, negative_weight=weight, groups=groups)
    assert loss.item() == pytest.approx(picking(logits, np.arange(6)))


def test_dissimilar_pairs_beyond_the_margin_have_no_gradient():
    a = Tensor(np.array([[0.5, 0], [2, 0], [2, 0]]), True)
    loss = pair_margin(a, np.zeros((3, 2)), [False, False, True])
    loss.backward()
    assert loss.item() == pytest.approx((0.25 + 0 + 4) / 6) and list(np.sign(a.grad[:, 0])) == [-1, 0, 1]


def test_r_drop():
    targets, (p, q) = np.arange(6) % 5, (np.exp(x) / np.exp(x).sum(axis=1, keepdims=True) for x in (A, B))
    assert r_drop(A, A, targets).item() == pytest.approx(2 * picking(A, targets))
    divergence = (p * np.log(p / q) + q * np.log(q / p)).sum(axis=1).mean()
    expected = picking(A, targets) + picking(B, targets) + 2.5 * divergence
    assert r_drop(A, B, targets, alpha=5).item() == pytest.approx(expected)


def test_align_uniform():
    assert align_uniform(np.eye(5), np.eye(5), weight=0.5).item() == pytest.approx(-2)
    assert align_uniform(A[:1], -A[:1]).item() == pytest.approx(4)


@pytest.mark.parametrize("name", LOSSES)
def test_gradient(name):
    assert gradcheck(LOSSES[name], [Tensor(A, True), Tensor(B, True)])


def test_a_duplicate_is_not_a_negative():
    logits = unit(A) @ unit(B).T / 0.2
    logits[0, 1] = logits[1, 0] = -np.inf
    loss = info_nce(A, B, 0.2, groups=["d", "d", "e", "f", "g", "h"])
    assert loss.item() == pytest.approx(picking(logits, np.arange(6)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "loss", [nt_xent, info_nce, debiased, semi_hard_triplet, lambda a, _: supervised_contrastive(a, [3])]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_with_no_negatives_the_loss_and_its_gradient_are_zero(loss, dtype):
    a = Tensor(A[:1].astype(dtype), True)
    value = loss(a, Tensor(B[:1].astype(dtype)))
    value.backward()
    assert value.item() == 0 and not a.grad.any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("point", [(A, B), (A, A), (A, -A), (A * 0, B), (A * 0, B * 0), (A * 1e4, B * 1e4)])
def test_degenerate_points_give_finite_values_and_gradients(name, dtype, point):
    a, b = (Tensor(x.astype(dtype), True) for x in point)
    loss = LOSSES[name](a, b, 0.01)
    loss.backward()
    assert loss.dtype.itemsize >= 4 and a.grad.dtype == dtype
    assert all(np.isfinite(x).all() for x in (loss.data, a.grad, b.grad))


@pytest.mark.parametrize("kernels", ["on", "off"])
@pytest.mark.parametrize("loss", [nt_xent, debiased, nt_logistic, semi_hard_triplet])
def test_the_matrix_of_similarities_is_never_held(loss, kernels, monkeypatch):
    monkeypatch.setenv("TINYCT_KERNELS", kernels)
    a, b = (Tensor(x, True) for x in np.random.default_rng(0).standard_normal((2, 4096, 8), np.float32))
    nt_xent(a[:2], b[:2])  # load the kernel first
    tracemalloc.start()
    loss(a, b).backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8192 * 8192 * 4 / 4


def test_mistakes_are_named():
    for call, cause in [
        (lambda: nt_xent(A, B[:3]), "same shape"),
        (lambda: nt_xent(A[0], B[0]), "as rows"),
        (lambda: nt_xent(A, B, 0), "temperature"),
        (lambda: info_nce(A, B, groups=[1]), "one label for each"),
        (lambda: nt_xent(A, B, similarity="l2"), "'cosine' or 'dot'"),
        (lambda: debiased(A, B, tau_plus=1), "tau_plus"),
        (lambda: supervised_contrastive(A, [1, 2]), "labels needs one"),
        (lambda: pair_margin(A, B, [-1] * 6), "from 0 to 1"),
        (lambda: nce(A[:, :1], 0), "k at least 1"),
        (lambda: uniformity(A[:1]), "two rows"),
    ]:
        with pytest.raises(TinyctError, match=cause):
            call()
