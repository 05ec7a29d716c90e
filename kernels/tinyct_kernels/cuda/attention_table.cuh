// One block's part of the gradient of the position table. Pairs at one distance lie on a diagonal of the
// scores. A thread adds up each diagonal, so no two threads add to the same place, and the order is fixed.
#include "tile.cuh"

struct TableGradient {
    float (*spare)[STEP];  // ROWS rows of shared memory
    float* middle;         // the entry for distance 0
    int reach;
    float before = 0, after = 0;  // this thread's sums for the two ends, which many distances share

    // Each row is rotated by its number, so that a column falls in different banks.
    DEVICE float& at(u32 row, u32 column) { return spare[row][(column + row) % STEP]; }

    // `corner` is the distance of the pair at row 0, column 0. There must be a barrier between two calls.
    DEVICE void add(Sums<STEP>& ds, int corner) {
        each_score([&](int e, int half, int column) { at(row_of(half), column) = ds[e]; });
        __syncthreads();  // the scores' gradients are in
        for (int diagonal = 1 - ROWS + int(threadIdx.x); diagonal < STEP; diagonal += THREADS) {
            float sum = 0;
            _Pragma("unroll 8") for (int column = 0; column < STEP; column++)
                if (u32(column - diagonal) < ROWS) sum += at(column - diagonal, column);
            int distance = corner + diagonal;
            if (distance <= -reach) before += sum;
            else if (distance >= reach) after += sum;
            else middle[distance] += sum;
        }
    }

    DEVICE void close() {
        before = warp_sum(before), after = warp_sum(after);
        __syncthreads();  // the diagonals have been read
        if (threadIdx.x % 32 == 0) spare[threadIdx.x / 32][0] = before, spare[threadIdx.x / 32][1] = after;
        __syncthreads();  // each warp's ends are in
        if (threadIdx.x == 0)
            for (int warp = 0; warp < THREADS / 32; warp++)
                middle[-reach] += spare[warp][0], middle[reach] += spare[warp][1];
    }
};
