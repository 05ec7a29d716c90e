// GELU of z = x + bias. Reads x (rows, width) and bias (width,) or null; writes y. Saves nothing.
// The backward pass writes dx, and in dbias (blocks, width) each block's sum of its rows of dx.
#include "rows.cuh"

constexpr float ROOT_HALF = 0.70710678f, ROOT_2_OVER_PI = 0.79788456f, CUBIC = 0.044715f;

// P(normal < z). Its approximation, (1 + tanh(u)) / 2, is the sigmoid of 2u.
DEVICE float probability(float z, bool approximate) {
    if (!approximate) return 0.5f + 0.5f * erff(z * ROOT_HALF);
    return __fdividef(1, 1 + __expf(-2 * ROOT_2_OVER_PI * z * (1 + CUBIC * z * z)));
}

// The slope of that probability, given its value p.
DEVICE float density(float z, float p, bool approximate) {
    if (!approximate) return 0.5f * ROOT_2_OVER_PI * __expf(-0.5f * z * z);
    return 2 * ROOT_2_OVER_PI * (1 + 3 * CUBIC * z * z) * p * (1 - p);
}

KERNEL(128) forward(real* y, const real* x, const float* bias, i64 rows, i64 width, bool approximate) {
    int column = my_column();
    if (column >= width) return;
    Pack shift = bias ? load(bias + column) : Pack{};
    MY_ROWS(row, rows) {
        Pack z = load(x + row * width + column);
        EACH(i) z[i] += shift[i], z[i] *= probability(z[i], approximate);
        store(y + row * width + column, z);
    }
}

KERNEL(128) backward(real* dx, float* dbias, const real* dy, const real* x, const float* bias, i64 rows,
                     i64 width, bool approximate) {
    int column = my_column();
    if (column >= width) return;
    Pack shift = bias ? load(bias + column) : Pack{}, sum = {};
    MY_ROWS(row, rows) {
        Pack value = load(x + row * width + column), dz = load(dy + row * width + column);
        EACH(i) {
            float z = value[i] + shift[i], p = probability(z, approximate);
            dz[i] *= p + z * density(z, p, approximate);
            sum[i] += dz[i];
        }
        store(dx + row * width + column, dz);
    }
    if (dbias) store(dbias + blockIdx.x * width + column, sum);
}
