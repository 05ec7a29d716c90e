// A softmax along rows that arrive a tile at a time (Milakov and Gimelshein 2018).
//
// Weights are taken against the highest score so far. When that rises, what has been summed shrinks to
// match. Powers and logarithms are to base 2, which the hardware has, so scales come multiplied by log2(e).
#include "tile.cuh"

constexpr float LOWEST = -3e38f, LOG_2 = 0.69314718f;

DEVICE float weight(float score, float scale, float level) {
    return power_of_two(fmaf(score, scale, -level));
}

struct Softmax {
    float peak[2] = {LOWEST, LOWEST};  // finite, since -inf less -inf would be NaN
    float part[2] = {0, 0};            // this thread's part of each row's total
    float shrink[2];                   // by how much the last tile shrank the earlier weights

    // Turn scores, -inf where hidden, into weights. The scale is above 0.
    DEVICE void weigh(Sums<STEP>& s, float scale) {
        float top[2] = {s[0], s[2]};
        UNROLL for (int e = 0; e < s.SIZE; e++) top[half_of(e)] = fmaxf(top[half_of(e)], s[e]);
        UNROLL for (int h = 0; h < 2; h++) {
            top[h] = fmaxf(top[h], __shfl_xor_sync(ALL_LANES, top[h], 1));
            top[h] = fmaxf(top[h], __shfl_xor_sync(ALL_LANES, top[h], 2));
            top[h] = fmaxf(top[h] * scale, peak[h]);
            shrink[h] = power_of_two(peak[h] - top[h]);
            peak[h] = top[h];
            part[h] *= shrink[h];
        }
        UNROLL for (int e = 0; e < s.SIZE; e++) {
            s[e] = weight(s[e], scale, peak[half_of(e)]);
            part[half_of(e)] += s[e];
        }
    }

    DEVICE float total(int half) { return quad_sum(part[half]); }

    // The logarithm of a row's sum of powers: against this level, `weight` is the softmax. A row that saw
    // nothing gets +inf, which makes every weight 0.
    DEVICE float level(int half) {
        float sum = total(half);
        return sum == 0 ? INF : peak[half] + log2f(sum);
    }
};
