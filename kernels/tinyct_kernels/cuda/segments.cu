// Copy rows out, and add rows up: each is the other's gradient. Both read x (any, width) and write y.
// Entry e is row picks[e] of x times weights[e]; null picks mean row e, and null weights 1. Nothing is saved.
#include "rows.cuh"

DEVICE Pack entry(i64 e, int column, const real* x, const int* picks, const float* weights, i64 width) {
    Pack value = load(x + (picks ? picks[e] : e) * width + column);
    float weight = weights ? weights[e] : 1;
    EACH(i) value[i] *= weight;
    return value;
}

// Row e of y is entry e.
KERNEL(128) gather(real* y, const real* x, const int* picks, const float* weights, i64 entries, i64 width) {
    int column = my_column();
    if (column >= width) return;
    MY_ROWS(e, entries) store(y + e * width + column, entry(e, column, x, picks, weights, width));
}

// Row places[n] of y, or row n, is the sum of segment n: the entries from offsets[n] to offsets[n + 1].
// A block takes `across` packs of one segment, and its threads stand that many abreast. The ranks take the
// entries in turn, then their sums fold in halves toward the front. With no atomics, the order is fixed.
KERNEL(512, 2) add_up(float* y, const int* places, const int* offsets, const real* x, const int* picks,
                      const float* weights, i64 width, i64 across) {
    SHARED(float, sums, [PACK][512]);
    int abreast = across, ranks = blockDim.x / abreast, rank = threadIdx.x / abreast;
    int tiles = ((int)width / PACK + abreast - 1) / abreast, n = blockIdx.x / tiles;
    int column = (blockIdx.x % tiles * abreast + threadIdx.x % abreast) * PACK;
    int start = offsets[n], stop = column < width ? offsets[n + 1] : start;
    Pack sum = {};
#pragma unroll 4
    for (int e = start + rank; e < stop; e += ranks) {
        Pack value = entry(e, column, x, picks, weights, width);
        EACH(i) sum[i] += value[i];
    }
    EACH(i) sums[i][threadIdx.x] = sum[i];
    for (int half = ranks / 2; half; half /= 2) {
        __syncthreads();  // the ranks behind have their sums
        if (rank < half) EACH(i) sums[i][threadIdx.x] = sum[i] += sums[i][threadIdx.x + half * abreast];
    }
    if (rank == 0 && column < width) store(y + (places ? places[n] : n) * width + column, sum);
}
