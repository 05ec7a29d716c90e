// Softmax cross-entropy, a block to a row. Reads logits (rows, width) and targets (rows,); writes each row's
// part of the mean to `losses`. Saves `softmax` (rows, 2): the peak, and the sum of exp(logit - peak).
#include "rows.cuh"

// A vocabulary seldom divides into 16-byte packs. To keep enough loads in flight, a thread takes a run.
constexpr int RUN = PACK == 1 ? 8 : 2;
#define MY_RUNS(start) for (int start = my_column(); start < (int)width; start += RUN * blockDim.x * PACK)
#define IN_RUN(n, column) \
    UNROLL for (int n = 0, column = start; n < RUN; n++, column += blockDim.x * PACK) if (column < (int)width)

KERNEL(256) forward(float* losses, float* softmax, const real* logits, const int* targets, i64 width) {
    i64 row = blockIdx.x;
    float mine = -3.4e38f, sum = 0;  // finite, since a logit of -inf less a peak of -inf would be NaN
    MY_RUNS(start) {
        Pack run[RUN] = {};
        IN_RUN(n, column) run[n] = load(logits + row * width + column);
        // One pass: when the peak rises, what has been summed is scaled down to match.
        float before = mine;
        IN_RUN(n, column) EACH(i) mine = fmaxf(mine, run[n][i]);
        sum *= __expf(before - mine);
        IN_RUN(n, column) EACH(i) sum += __expf(run[n][i] - mine);
    }
    float peak = block_max(mine), total = block_sum(sum * __expf(mine - peak));
    if (threadIdx.x) return;
    softmax[2 * row] = peak, softmax[2 * row + 1] = total;
    losses[row] = (peak - logits[row * width + targets[row]] + logf(total)) / gridDim.x;
}

KERNEL(256) backward(real* dlogits, const float* dy, const float* softmax, const real* logits,
                     const int* targets, i64 width) {
    i64 row = blockIdx.x;
    int target = targets[row];
    float peak = softmax[2 * row], share = 1 / softmax[2 * row + 1], scale = *dy / gridDim.x;
    MY_RUNS(start) {
        Pack run[RUN] = {};
        IN_RUN(n, column) run[n] = load(logits + row * width + column);
        IN_RUN(n, column) {
            EACH(i) run[n][i] = (__expf(run[n][i] - peak) * share - (column + i == target)) * scale;
            store(dlogits + row * width + column, run[n]);
        }
    }
}
