"""What each op with a kernel asks of its arguments.

A kernel trusts shapes and indices, and a GPU wraps a bad index in silence. So they are checked here,
on the host, before the op or its kernel runs.
"""

import numpy as np

from tinyct.autograd.noise import Noise
from tinyct.backend import Array
from tinyct.errors import TinyctError


def linear(x: Array, weight: Array, bias: Array | None = None) -> None:
    _shape("the weight", weight, (weight.shape[0], x.shape[-1]))
    _shape("the bias", bias, weight.shape[:1])


def gelu(x: Array, bias: Array | None = None, approximate: str = "none") -> None:
    _shape("the bias", bias, x.shape[-1:])
    if approximate not in ("none", "tanh"):
        raise TinyctError(f"approximate is 'none' or 'tanh', not {approximate!r}")


def silu(x: Array, bias: Array | None = None) -> None:
    gelu(x, bias)


def glu(x: Array, bias: Array | None, up: Array, activation: str) -> None:
    gelu(x, bias)
    _shape("up", up, x.shape)


def rotate(x: Array, cos: Array, sin: Array) -> None:
    _matrix("x", x)
    _shape("cos", cos, (len(x), cos.shape[-1]))
    _shape("sin", sin, cos.shape)
    if not cos.shape[1] or x.shape[1] % (2 * cos.shape[1]):
        raise TinyctError(f"a width of {x.shape[1]} does not divide into heads of {cos.shape[1]} pairs")


def dropout(x: Array, residual: Array | None = None, *, noise: Noise | None) -> None:
    _shape("the residual", residual, x.shape)
    if noise is not None:
        _shape("an input to dropout, with a key for each row,", x, (len(noise.keys), x.shape[-1]))


def layer_norm(
    x: Array,
    weight: Array,
    bias: Array | None,
    residual: Array | None = None,
    eps: float = 0,
    noise: Noise | None = None,
) -> None:
    _shape("the weight", weight, x.shape[-1:])
    _shape("the bias", bias, x.shape[-1:])
    dropout(x, residual, noise=noise)


def rms_norm(x: Array, weight: Array, eps: float = 0) -> None:
    _matrix("x", x)
    _shape("the weight", weight, x.shape[-1:])


def embedding(table: Array, ids: np.ndarray) -> None:
    _matrix("the table", table)
    _within("id", ids, len(table))


def pool(x: Array, offsets: np.ndarray, weights: np.ndarray) -> None:
    _matrix("x", x)
    _offsets(offsets, len(x))
    _shape("weights", weights, x.shape[:1])


def cross_entropy(logits: Array, targets: np.ndarray) -> None:
    _matrix("logits", logits)
    _shape("targets", targets, logits.shape[:1])
    _within("target", targets, logits.shape[1])


def similarity_logsumexp(
    a: Array, b: Array | None = None, *, scale: float, groups: tuple[np.ndarray, np.ndarray]
) -> None:
    if b is None and not np.array_equal(*groups):
        raise TinyctError("without b, the two sets of groups must be the same")
    if b is None:
        b = a
    _matrix("a", a)
    _shape("b", b, (len(b), a.shape[1]))
    _shape("the groups of a", groups[0], a.shape[:1])
    _shape("the groups of b", groups[1], b.shape[:1])


def attention(
    q: Array,
    k: Array,
    v: Array,
    table: Array | None = None,
    bias: Array | None = None,
    *,
    heads: int,
    offsets: np.ndarray,
    key_offsets: np.ndarray | None = None,
    ranks: tuple[np.ndarray, np.ndarray] | None = None,
    window: int | None = None,
    kv_heads: int | None = None,
    scale: float | None = None,
    noise: Noise | None = None,
) -> None:
    _matrix("q", q)
    _shape("v", v, (len(k), v.shape[-1]))
    if kv_heads is None:
        kv_heads = heads
    elif kv_heads < 1 or heads % kv_heads:
        raise TinyctError(f"{heads} heads do not divide into {kv_heads} groups")
    if heads < 1 or q.shape[1] % heads or v.shape[1] % kv_heads:
        raise TinyctError(f"widths {q.shape[1]} and {v.shape[1]} do not divide into {heads} heads")
    _shape("k", k, (len(k), q.shape[1] // heads * kv_heads))
    if window is not None and window < 0:
        raise TinyctError(f"a window is at least 0, not {window}")
    _offsets(offsets, len(q))
    if key_offsets is None:
        key_offsets = offsets
        _shape("k, without key_offsets,", k, (len(q), k.shape[1]))
    else:
        _shape("key_offsets", key_offsets, offsets.shape)
        _offsets(key_offsets, len(k))
    if ranks is not None:
        _shape("the query ranks", ranks[0], q.shape[:1])
        _shape("the key ranks", ranks[1], k.shape[:1])
    if table is not None:
        reach = table.shape[-1] // 2
        _shape("the table", table, (heads, 2 * reach + 1))
    if bias is not None:
        pairs = int(np.diff(offsets) @ np.diff(key_offsets))
        _shape("the bias", bias, (heads, pairs))
    dropout(q, noise=noise)


def convolution(
    x: Array, weight: Array, stride: int = 1, padding: int = 0, dilation: int = 1, given: bool = False
) -> None:
    _shape("the weight", weight, (*weight.shape[:2], x.shape[-1], weight.shape[-1]))
    windows(x, weight.shape[:2], stride, padding, dilation)


def windows(x: Array, size: tuple[int, int], stride: int, padding: int = 0, dilation: int = 1) -> None:
    if len(x.shape) != 4 or min(*size, stride, dilation) < 1 or padding < 0:
        raise TinyctError("a window slides over maps (N, H, W, C), with a size and a stride of at least 1")
    if any(dilation * (n - 1) >= length + 2 * padding for n, length in zip(size, x.shape[1:])):
        raise TinyctError(f"a window of {size} does not fit in maps of shape {x.shape}")


def batch_norm(x: Array, weight: Array, bias: Array, residual: Array | None = None, **_: object) -> None:
    layer_norm(x, weight, bias, residual)


def group_norm(x: Array, weight: Array, bias: Array, groups: int) -> None:
    layer_norm(x, weight, bias)
    if groups < 1 or x.shape[-1] % groups:
        raise TinyctError(f"{x.shape[-1]} channels do not divide into {groups} groups")


def _shape(what: str, x: Array, shape: tuple[int, ...]) -> None:
    if x is not None and x.shape != shape:
        raise TinyctError(f"{what} should have shape {shape}, and has {x.shape}")


def _matrix(what: str, x: Array) -> None:
    if len(x.shape) != 2:
        raise TinyctError(f"{what} should have two axes, and has shape {x.shape}")


def _within(what: str, ids: np.ndarray, size: int) -> None:
    if ids.dtype.kind not in "iu":
        raise TinyctError(f"each {what} is an integer, not {ids.dtype}")
    wrong = ids[(ids < 0) | (ids >= size)]
    if wrong.size:
        raise TinyctError(f"{what} {wrong[0]} is outside the range 0 to {size - 1}")


def _offsets(offsets: np.ndarray, rows: int) -> None:
    if offsets[0] != 0 or offsets[-1] != rows or np.count_nonzero(offsets[1:] < offsets[:-1]):
        raise TinyctError(f"offsets should rise from 0 to the number of rows, {rows}")
