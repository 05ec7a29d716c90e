// For kernels that are bound by memory. They see an array as rows of `real`, and a thread as the owner of
// PACK neighbouring columns: 16 bytes, or one number if the width does not divide into such packs.
#include "common.cuh"

#define EACH(i) UNROLL for (int i = 0; i < PACK; i++)

// Arithmetic is in float, whatever is stored.
struct Pack {
    float at[PACK];
    DEVICE float& operator[](int i) { return at[i]; }
};

template <class T> struct alignas(PACK > 1 ? 16 : sizeof(T)) Stored { T at[PACK]; };

template <class T> DEVICE Pack load(const T* from) {
    Stored<T> stored = *(const Stored<T>*)from;
    Pack pack;
    EACH(i) pack[i] = stored.at[i];
    return pack;
}

template <class T> DEVICE void store(T* to, Pack pack) {
    Stored<T> stored;
    EACH(i) stored.at[i] = T(pack[i]);
    *(Stored<T>*)to = stored;
}

// A sweep, as rows.py launches it: a thread keeps to its columns and goes down a share of the rows.
DEVICE int my_column() { return (blockIdx.y * blockDim.x + threadIdx.x) * PACK; }
#define MY_ROWS(row, rows) for (i64 row = blockIdx.x; row < rows; row += gridDim.x)

// What dropout multiplies these columns of this row by.
DEVICE Pack mask(i64 row, int column, DROPOUT) {
    Pack factor;
    u32 key = fold(keys[row], site);
    EACH(i) factor[i] = fold(key, column + i) < (u32)threshold ? 0 : (float)boost;
    return factor;
}

// residual + dropout(x). `factor` becomes the mask, if there is one.
DEVICE Pack summed(Pack& factor, const real* x, const real* residual, i64 row, i64 width, DROPOUT) {
    i64 at = row * width + my_column();
    Pack value = load(x + at), other = residual ? load(residual + at) : Pack{};
    if (keys) factor = mask(row, my_column(), keys, site, threshold, boost);
    EACH(i) value[i] = (keys ? value[i] * factor[i] : value[i]) + other[i];
    return value;
}

// Every thread of the block gets the sum, or the maximum, of what they all bring.
template <bool maximum> DEVICE float block_reduce(float x) {
    SHARED(float, warps, [32]);
    x = maximum ? warp_max(x) : warp_sum(x);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = x;
    __syncthreads();  // all are written
    x = warps[0];
    for (int w = 1; w < blockDim.x / 32; w++) x = maximum ? fmaxf(x, warps[w]) : x + warps[w];
    __syncthreads();  // all are read, before the next call writes
    return x;
}

DEVICE float block_sum(float x) { return block_reduce<false>(x); }
DEVICE float block_max(float x) { return block_reduce<true>(x); }
