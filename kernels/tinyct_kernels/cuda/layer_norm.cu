// Layer norm of residual + dropout(x). Reads x and residual (rows, width), and weight and bias (width,); the
// residual and the bias may be null. Writes y. RMS norm is the same, but not `centred`: it takes each mean as 0.
// Saves `moments` (rows, 2): each row's mean, and 1 / its spread.
// The backward pass writes dx and dresidual, and each block's share of dweight and dbias (blocks, width).
// A block holds a whole row, a pack in each thread; threads beyond the row bring zeros to the sums.
#include "rows.cuh"

KERNEL(1024) forward(real* y, float* moments, const float* bias, double eps, const float* weight,
                     const real* x, const real* residual, i64 width, bool centred, DROPOUT) {
    i64 row = blockIdx.x;
    int column = my_column();
    bool inside = column < width;
    Pack factor = {}, z = {};
    if (inside) z = summed(factor, x, residual, row, width, keys, site, threshold, boost);

    float sum = 0, squares = 0;
    EACH(i) sum += z[i];
    float mean = centred ? block_sum(sum) / width : 0;
    EACH(i) z[i] -= mean, squares += z[i] * z[i];
    float shrink = rsqrtf(block_sum(inside ? squares : 0) / width + (float)eps);
    if (!inside) return;

    Pack scale = load(weight + column), shift = bias ? load(bias + column) : Pack{};
    EACH(i) z[i] = z[i] * shrink * scale[i] + shift[i];
    store(y + row * width + column, z);
    if (column == 0) moments[2 * row] = mean, moments[2 * row + 1] = shrink;
}

KERNEL(1024) backward(real* dx, real* dresidual, float* dweight, float* dbias, const real* dy,
                      const float* moments, i64 rows, const float* weight, const real* x,
                      const real* residual, i64 width, bool centred, DROPOUT) {
    int column = my_column();
    bool inside = column < width;
    Pack scale = inside ? load(weight + column) : Pack{}, dscale = {}, dshift = {};
    MY_ROWS(row, rows) {
        i64 at = row * width + column;
        Pack factor = {}, z = {}, dz = {};
        float mean = moments[2 * row], shrink = moments[2 * row + 1], level = 0, along = 0;
        if (inside) dz = load(dy + at);
        if (inside) z = summed(factor, x, residual, row, width, keys, site, threshold, boost);
        EACH(i) {
            z[i] = (z[i] - mean) * shrink;
            dscale[i] += dz[i] * z[i], dshift[i] += dz[i];
            dz[i] *= scale[i];
            level += dz[i], along += dz[i] * z[i];
        }
        // Shifting a row, or stretching it along z, changes nothing: those two parts of dz are removed.
        level = centred ? block_sum(level) / width : 0, along = block_sum(along) / width;
        if (!inside) continue;
        EACH(i) dz[i] = (dz[i] - level - z[i] * along) * shrink;
        if (dresidual) store(dresidual + at, dz);
        if (keys) EACH(i) dz[i] *= factor[i];
        store(dx + at, dz);
    }
    i64 share = blockIdx.x * width + column;
    if (inside) store(dweight + share, dscale);
    if (inside && dbias) store(dbias + share, dshift);
}
