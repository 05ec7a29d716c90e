// Softmax cross-entropy, a block to a row. Reads logits (rows, width) and targets (rows,); writes each row's
// part of the mean to `losses`. Saves `softmax` (rows, 2): the peak, and the sum of exp(logit - peak).
#include "rows.cuh"

#define MY_PACKS(column) \
    _Pragma("unroll 4") for (int column = my_column(); column < (int)width; column += blockDim.x * PACK)

KERNEL(256) forward(float* losses, float* softmax, const real* logits, const int* targets, i64 width) {
    i64 row = blockIdx.x;
    float mine = -3.4e38f, sum = 0;  // finite, since a logit of -inf less a peak of -inf would be NaN
    MY_PACKS(column) {
        // One pass: when the peak rises, what has been summed is scaled down to match.
        Pack value = load(logits + row * width + column);
        float before = mine;
        EACH(i) mine = fmaxf(mine, value[i]);
        sum *= __expf(before - mine);
        EACH(i) sum += __expf(value[i] - mine);
    }
    float peak = block_max(mine), total = block_sum(sum * __expf(mine - peak));
    if (threadIdx.x) return;
    softmax[2 * row] = peak, softmax[2 * row + 1] = total;
    losses[row] = (peak - logits[row * width + targets[row]] + logf(total)) / gridDim.x;
}

KERNEL(256) backward(real* __restrict__ dlogits, const float* dy, const float* softmax,
                     const real* __restrict__ logits, const int* targets, i64 width) {
    i64 row = blockIdx.x;
    int target = targets[row];
    float peak = softmax[2 * row], share = 1 / softmax[2 * row + 1], scale = *dy / gridDim.x;
    MY_PACKS(column) {
        Pack value = load(logits + row * width + column);
        EACH(i) value[i] = (__expf(value[i] - peak) * share - (column + i == target)) * scale;
        store(dlogits + row * width + column, value);
    }
}
