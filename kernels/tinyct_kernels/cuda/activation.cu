// GELU or SiLU of z = x + bias, times `up` in a gated MLP. Reads x and up (rows, width) and bias (width,), the
// last two perhaps null; writes y. Saves nothing.
// The backward pass writes dx and dup, and in dbias (blocks, width) each block's sum of its rows of dx.
#include "rows.cuh"

constexpr int GELU = 0, GELU_TANH = 1, SILU = 2;  // the kinds, as activation.py numbers them
constexpr float ROOT_HALF = 0.70710678f, ROOT_2_OVER_PI = 0.79788456f, CUBIC = 0.044715f;

// Each activation is z times a probability. In GELU that is P(normal < z), and in SiLU the sigmoid of z.
// GELU's approximation, (1 + tanh(u)) / 2, is the sigmoid of 2u.
DEVICE float probability(float z, int kind) {
    if (kind == GELU) return 0.5f + 0.5f * erff(z * ROOT_HALF);
    float logit = kind == SILU ? z : 2 * ROOT_2_OVER_PI * z * (1 + CUBIC * z * z);
    return __fdividef(1, 1 + __expf(-logit));
}

// The slope of that probability, given its value p.
DEVICE float density(float z, float p, int kind) {
    if (kind == GELU) return 0.5f * ROOT_2_OVER_PI * __expf(-0.5f * z * z);
    float slope_of_logit = kind == SILU ? 1 : 2 * ROOT_2_OVER_PI * (1 + 3 * CUBIC * z * z);
    return slope_of_logit * p * (1 - p);
}

KERNEL(128) forward(real* y, const real* x, const float* bias, const real* up, i64 rows, i64 width, i64 kind) {
    int column = my_column();
    if (column >= width) return;
    Pack shift = bias ? load(bias + column) : Pack{};
    MY_ROWS(row, rows) {
        i64 at = row * width + column;
        Pack z = load(x + at), factor = up ? load(up + at) : Pack{};
        EACH(i) z[i] += shift[i], z[i] *= probability(z[i], kind);
        if (up) EACH(i) z[i] *= factor[i];
        store(y + at, z);
    }
}

KERNEL(128) backward(real* dx, float* dbias, real* dup, const real* dy, const real* x, const float* bias,
                     const real* up, i64 rows, i64 width, i64 kind) {
    int column = my_column();
    if (column >= width) return;
    Pack shift = bias ? load(bias + column) : Pack{}, sum = {};
    MY_ROWS(row, rows) {
        i64 at = row * width + column;
        Pack value = load(x + at), dz = load(dy + at), factor = up ? load(up + at) : Pack{}, dfactor;
        EACH(i) {
            float z = value[i] + shift[i], p = probability(z, kind);
            dfactor[i] = dz[i] * z * p;
            if (up) dz[i] *= factor[i];
            dz[i] *= p + z * density(z, p, kind);
            sum[i] += dz[i];
        }
        store(dx + at, dz);
        if (up) store(dup + at, dfactor);
    }
    if (dbias) store(dbias + blockIdx.x * width + column, sum);
}
