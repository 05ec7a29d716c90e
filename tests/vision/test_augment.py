"""Each augmentation does what it says, to each image on its own."""

import colorsys

import numpy as np
import pytest

from tinyct.vision import augment
from tinyct.vision.geometry import patches

rng = np.random.default_rng(0)
X, U = rng.random((400, 3, 20, 20), np.float32), rng.random((400, augment.DRAWS))


def changed(y):
    return (np.abs(y - X) > 1e-6).any(axis=(1, 2, 3))


@pytest.mark.parametrize("name", augment.AUGMENTATIONS)
def test_an_image_meets_its_own_draws_alone_and_stays_in_range(name):
    function, before = augment.AUGMENTATIONS[name], X.copy()
    y = function(X, U)
    assert y.shape == X.shape and y.dtype == np.float32 and y.min() >= 0 and y.max() <= 1 + 1e-6
    for n in range(6):
        np.testing.assert_allclose(function(X[n : n + 1], U[n : n + 1])[0], y[n], atol=1e-6)
    share = {"flip": 0.5, "rotate": 0.75, "jitter": 0.8, "grey": 0.2, "blur": 0.48, "sobel": 0.5}.get(name, 1)
    assert changed(y).mean() == pytest.approx(share, abs=0.06) and np.array_equal(X, before)


def test_crops_keep_to_their_range_of_areas_and_aspects():
    ramps = np.broadcast_to([*np.indices((20, 20)) / 20, np.ones((20, 20))], X.shape).astype(np.float32)
    y = augment.crop(ramps, U)
    height, width = (y[:, n, 14, 14] - y[:, n, 4, 4] for n in (0, 1))
    area, aspect = 4 * height * width, width / height
    assert 0.0799 < area.min() < 0.1 and 0.9 < area.max() < 1.001
    assert 0.749 < aspect.min() < 0.78 and 1.3 < aspect.max() < 1.334
    np.testing.assert_allclose(y[:, 2], 1, atol=1e-6)


def test_hue_turns_as_in_hsv():
    turns = U[:9, 0] - 0.5
    got = augment.hue(X[:9], np.float32(turns).reshape(-1, 1, 1, 1))
    for x, y, turn in zip(X[:, :, 0, 0], got[:, :, 0, 0], turns):
        h, s, v = colorsys.rgb_to_hsv(*x.tolist())
        assert y == pytest.approx(colorsys.hsv_to_rgb((h + turn) % 1, s, v), abs=1e-5)
    assert not changed(augment.jitter(X, U, strength=0)).any()


def test_turns_cutout_blur_and_edges():
    for x, y, u in zip(X[:20], augment.rotate(X, U), U):
        np.testing.assert_array_equal(y, np.rot90(x, int(4 * u[0]), axes=(1, 2)))
    assert ((augment.cutout(X + 1, U) == 0).sum(axis=(2, 3)) == 100).all()
    dot, always = np.zeros((1, 3, 20, 20), np.float32), np.array([[0, 0.9 / 1.9]])  # a deviation of 1
    dot[..., 9, 9] = 1
    bell = np.exp([-0.5, 0, -0.5]) / (1 + 2 * np.exp(-0.5))
    np.testing.assert_allclose(augment.blur(dot, always)[0, 0, 8:11, 8:11], np.outer(bell, bell), atol=1e-6)
    edges = augment.sobel(
        np.broadcast_to(np.arange(20, dtype=np.float32) > 9, dot.shape) * np.float32(1), always
    )
    np.testing.assert_allclose(edges[0, :, 5], [np.isin(range(20), [9, 10])] * 3, atol=1e-6)


def test_patches_overlap_by_half():
    x = rng.random((2, 32, 32, 3))
    cut = patches(x, 8)
    assert cut.shape == (2, 7, 7, 8, 8, 3) and np.array_equal(cut[1, 2, 6], x[1, 8:16, 24:])
