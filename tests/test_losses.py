import tracemalloc

import numpy as np
import pytest

from tinyct import Tensor, TinyctError, gradcheck
from tinyct.losses import alignment, info_nce, nt_xent, uniformity

LOSSES = {
    "nt_xent": nt_xent,
    "info_nce": info_nce,
    "alignment": lambda a, b, _=None: alignment(a, b),
    "alignment, alpha 1": lambda a, b, _=None: alignment(a, b, alpha=1),
    "uniformity": lambda a, b, _=None: uniformity(a) + uniformity(b),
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


@pytest.mark.parametrize("name", LOSSES)
def test_gradient(name):
    assert gradcheck(LOSSES[name], [Tensor(A, True), Tensor(B, True)])


def test_a_duplicate_is_not_a_negative():
    logits = unit(A) @ unit(B).T / 0.2
    logits[0, 1] = logits[1, 0] = -np.inf
    loss = info_nce(A, B, 0.2, groups=["d", "d", "e", "f", "g", "h"])
    assert loss.item() == pytest.approx(picking(logits, np.arange(6)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", [nt_xent, info_nce])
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
def test_the_matrix_of_similarities_is_never_held(kernels, monkeypatch):
    monkeypatch.setenv("TINYCT_KERNELS", kernels)
    a, b = (Tensor(x, True) for x in np.random.default_rng(0).standard_normal((2, 4096, 8), np.float32))
    nt_xent(a[:2], b[:2])  # load the kernel first
    tracemalloc.start()
    nt_xent(a, b).backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8192 * 8192 * 4 / 4


def test_mistakes_are_named():
    for call, cause in [
        (lambda: nt_xent(A, B[:3]), "same shape"),
        (lambda: nt_xent(A[0], B[0]), "as rows"),
        (lambda: nt_xent(A, B, 0), "temperature"),
        (lambda: info_nce(A, B, groups=[1]), "one label for each"),
        (lambda: uniformity(A[:1]), "two rows"),
    ]:
        with pytest.raises(TinyctError, match=cause):
            call()
