// The log-sum-exp of each row of scale * a bᵀ, without the pairs of one group. `scale` includes log2(e).
//
// Reads   a (N, width), b (M, width), a_groups (N), b_groups (M)
// Writes  y (N)
// Saves   rows (N), from which any softmax weight follows without the rest of its row
#include "similarity.cuh"

KERNEL(THREADS, BLOCKS) similarity_forward(const real* a, const real* b, const int* a_groups,
                                           const int* b_groups, float* y, Row* rows, i64 N, i64 M, i64 width,
                                           float scale) {
    const Groups groups(a_groups, N);
    Softmax softmax;
    auto use = [&](Sums<STEP>& s, Tile<STEP>&, const int*) { softmax.weigh(s, scale); };
    each_tile(a, groups, N, b, b_groups, M, width, 0, use);

    UNROLL for (int half = 0; half < 2; half++) {
        float level = softmax.level(half);
        int row = blockIdx.x * ROWS + row_of(half);
        if (row < N) {
            rows[row] = {0, level, groups.mine[half]};
            y[row] = level == INF ? -INF : level * LOG_2;
        }
    }
}
