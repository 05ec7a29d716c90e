"""Dropout, residual and layer or RMS norm: one launch forward; backward, one more for each parameter."""

from typing import Any

from tinyct_kernels.cuda.rows import Variants, served, shares
from tinyct_kernels.cuda.runtime import FLOAT32, Array, Result, blocks, dense, dropout_arguments, empty
from tinyct_kernels.cuda.segments import sum_rows

VARIANTS = Variants("layer_norm.cu")


def layer_norm(
    x: Array, weight: Array, bias: Array, residual: Array = None, /, *, eps: float = 1e-12, noise: Any = None
) -> Result:
    return _normalise(x, weight, bias, residual, eps, noise, centred=True)


def rms_norm(x: Array, weight: Array, /, *, eps: float = 1e-6) -> Result:
    return _normalise(x, weight, None, None, eps, None, centred=False)


def _normalise(
    x: Array, weight: Array, bias: Array, residual: Array, eps: float, noise: Any, centred: bool
) -> Result:
    if not served(x, weight, bias) or (residual is not None and residual.dtype != x.dtype):
        return None
    shape, dtype, width = x.shape, x.dtype, x.shape[-1]
    program, packs = VARIANTS.pick(dtype, width)
    rows, threads = x.size // width, 32 * blocks(packs, 32)
    if threads > 1024:
        return None
    inputs = dense(weight), dense(x), dense(residual), width, centred, *dropout_arguments(noise)
    y, moments = empty(shape, dtype), empty((rows, 2), FLOAT32)
    program.forward(rows, threads, y, moments, dense(bias), float(eps), *inputs)

    def backward(dy: Array) -> tuple[Array, ...]:
        count, dx = shares(rows), empty(shape, dtype)
        dweight = empty((count, width), FLOAT32)
        dbias = None if bias is None else empty((count, width), FLOAT32)
        # Without dropout, x and the residual have one gradient.
        dresidual = None if residual is None or noise is None else empty(shape, dtype)
        program.backward(
            count, threads, dx, dresidual, dweight, dbias, dense(dy, dtype), moments, rows, *inputs
        )
        if not centred:
            return dx, sum_rows(dweight)
        return (
            dx,
            sum_rows(dweight),
            None if bias is None else sum_rows(dbias),
            dx if dresidual is None else dresidual,
        )

    return y, backward
