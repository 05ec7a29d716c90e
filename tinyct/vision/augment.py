"""Augmentations of a whole batch, as SimCLR defines them (Chen et al. 2020, appendix A).

Each takes images x (N, 3, S, S), from 0 to 1, and u (N, DRAWS): every image's own uniform numbers, on the
host. So an image's fate depends on its key alone, whatever batch or device it is in.
"""

from collections.abc import Callable

import numpy as np

from tinyct.backend import Array, array_module
from tinyct.vision.geometry import filtered, resampling

DRAWS = 24


def crop(x: Array, u: np.ndarray, area: float = 0.08) -> Array:
    """Crop a share of the image from `area` to 1, of aspect 3/4 to 4/3: the first of ten tries that fits."""
    xp = array_module(x)
    S = x.shape[2]
    share = area + (1 - area) * u[:, :10]  # (N, 10)
    aspect = (4 / 3) ** (2 * u[:, 10:20] - 1)
    tries = np.sqrt([share / aspect, share * aspect])  # (2, N, 10): heights and widths
    first_fit = (tries.max(axis=0) <= 1).argmax(axis=1)  # (N,)
    height, width = S * np.minimum(tries[:, np.arange(len(u)), first_fit], 1)  # (N,) each, in pixels
    top = u[:, 20] * (S - height)
    left = u[:, 21] * (S - width)
    down = resampling(xp.asarray(top), xp.asarray(height), S, S)
    across = resampling(xp.asarray(left), xp.asarray(width), S, S)
    return filtered(x, down, across)


def flip(x: Array, u: np.ndarray) -> Array:
    return _apply_where(x, u[:, 0] < 0.5, lambda x: x[..., ::-1])


def rotate(x: Array, u: np.ndarray) -> Array:
    """Rotate each image by none to three quarter turns."""
    for turn in range(1, 4):
        x = _apply_where(x, 4 * u[:, 0] >= turn, lambda x: x.swapaxes(2, 3)[:, :, ::-1])
    return x


def jitter(x: Array, u: np.ndarray, strength: float = 1.0) -> Array:
    """Change the brightness, contrast, saturation and hue of four images in five, in a random order."""
    xp = array_module(x)
    x = x.copy()
    chosen = u[:, 0] < 0.8
    order = u[:, 1:5].argsort(axis=1)  # (N, 4)
    signed = 2 * u[:, 5:9] - 1  # (N, 4), from -1 to 1
    factors = np.maximum(1 + 0.8 * strength * signed[:, :3], 0)
    hue_turns = 0.2 * strength * signed[:, 3]
    amounts = np.column_stack([factors, hue_turns])  # (N, 4)
    for turn in range(4):
        for n, change in enumerate((brightness, contrast, saturation, hue)):
            rows = np.flatnonzero(chosen & (order[:, turn] == n))
            if rows.size:
                x[rows] = xp.clip(change(x[rows], _per_image(x, amounts[rows, n])), 0, 1)
    return x


def brightness(x: Array, factor: Array) -> Array:
    return x * factor


def contrast(x: Array, factor: Array) -> Array:
    return x * factor + luma(x).mean(axis=(2, 3), keepdims=True) * (1 - factor)


def saturation(x: Array, factor: Array) -> Array:
    return x * factor + luma(x) * (1 - factor)


def hue(x: Array, turns: Array) -> Array:
    """Turn the hue of HSV. It is counted in sixths of the circle: red is at 0, green at 2 and blue at 4."""
    xp = array_module(x)
    r, g, b = x[:, :1], x[:, 1:2], x[:, 2:]
    top = xp.maximum(xp.maximum(r, g), b)
    chroma = top - xp.minimum(xp.minimum(r, g), b)
    angle = xp.where(top == r, g - b, xp.where(top == g, b - r + 2 * chroma, r - g + 4 * chroma))
    primaries = xp.arange(0, 6, 2, dtype=x.dtype)[:, None, None]  # (3, 1, 1)
    away = angle / xp.maximum(chroma, 1e-12) + (6 * turns - primaries)
    away = xp.abs(away - 6 * xp.rint(away / 6))  # from each channel's own hue, the short way round
    return top - chroma * xp.clip(away - 1, 0, 1)


def luma(x: Array) -> Array:
    return 0.299 * x[:, :1] + 0.587 * x[:, 1:2] + 0.114 * x[:, 2:]


def grey(x: Array, u: np.ndarray) -> Array:
    return _apply_where(x, u[:, 0] < 0.2, luma)


def blur(x: Array, u: np.ndarray) -> Array:
    """Blur half the images by a Gaussian with a sigma of 0.1 to 2 pixels, a tenth of the image across."""
    xp = array_module(x)
    S = x.shape[2]
    chosen = u[:, 0] < 0.5
    sigma = _per_image(x, 0.1 + 1.9 * u[chosen, 1])[:, 0]  # (chosen, 1, 1)
    pixels = xp.arange(S, dtype=x.dtype)
    distance = xp.abs(pixels - pixels[:, None])  # (S, S)
    near = distance <= max(S // 20, 1)
    weights = xp.where(near, xp.exp(-0.5 * xp.minimum(distance / sigma, 8) ** 2), 0)  # (chosen, S, S)
    weights /= weights.sum(axis=2, keepdims=True)
    return _apply_where(x, chosen, lambda x: filtered(x, weights, weights))


def cutout(x: Array, u: np.ndarray) -> Array:
    """Zero a square of half the image size."""
    xp = array_module(x)
    S = x.shape[2]
    corner = (u[:, :2, None] * (S - S // 2 + 1)).astype(int)  # (N, 2, 1): its row and its column
    offset = np.arange(S) - corner  # (N, 2, S)
    within = xp.asarray((offset >= 0) & (offset < S // 2))
    square = within[:, :1, :, None] & within[:, 1:, None, :]  # (N, 1, S, S)
    return xp.where(square, 0, x)


def noise(x: Array, u: np.ndarray) -> Array:
    """Add Gaussian noise, with a standard deviation of up to 0.1."""
    xp = array_module(x)
    seeds = (u[:, 0] * 2**32).astype(np.int64)
    draws = np.stack([np.random.default_rng(seed).standard_normal(x.shape[1:], np.float32) for seed in seeds])
    return xp.clip(x + xp.asarray(draws) * _per_image(x, 0.1 * u[:, 1]), 0, 1)


def sobel(x: Array, u: np.ndarray) -> Array:
    """Replace half the images by the length of the gradient of their brightness."""
    xp = array_module(x)
    S = x.shape[2]
    here = np.eye(S, dtype=np.float32)
    before = here[np.maximum(np.arange(S) - 1, 0)]  # (S, S): it picks each pixel's neighbour
    after = here[np.minimum(np.arange(S) + 1, S - 1)]
    smooth = xp.asarray((before + 2 * here + after)[None] / 4)
    slope = xp.asarray((after - before)[None])

    def edges(x: Array) -> Array:
        across = filtered(luma(x), smooth, slope)
        down = filtered(luma(x), slope, smooth)
        return xp.minimum(xp.hypot(across, down), 1)

    return _apply_where(x, u[:, 0] < 0.5, edges)


def _per_image(x: Array, values: np.ndarray) -> Array:
    """Reshape a number for each image, to broadcast against images."""
    return array_module(x).asarray(values, dtype=x.dtype).reshape(-1, 1, 1, 1)


def _apply_where(x: Array, chosen: np.ndarray, change: Callable[[Array], Array]) -> Array:
    """Return a copy of the images, with the chosen ones changed."""
    x = x.copy()
    rows = np.flatnonzero(chosen)
    if rows.size:
        x[rows] = change(x[rows])
    return x


AUGMENTATIONS: dict[str, Callable[..., Array]] = {
    f.__name__: f for f in (crop, flip, rotate, cutout, jitter, grey, blur, noise, sobel)
}
