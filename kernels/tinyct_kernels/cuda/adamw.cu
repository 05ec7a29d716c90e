// AdamW on every parameter at once. Reads the step's Settings and then a table of the parameters, from one buffer,
// so that its launches are the same in every step. Each block takes one CHUNK of one parameter.
// `measure` writes each chunk's sum of squared gradients. `update` reads the total of those, writes its root
// to `norm` and, if that is finite, changes weight, mean and square in place.
#include "rows.cuh"

// The averages move toward the gradient at `mean_rate` and `square_rate`. `pace` is the learning rate and
// `unbias` a factor for the square, both corrected for the averages' start at zero.
struct Settings {
    i64 count;  // of the parameters
    float max_norm, mean_rate, square_rate, pace, unbias, eps;
};

struct Parameter {
    float* weight;
    const float* gradient;
    float *mean, *square;
    i64 size, first_block;
    double shrink;  // 1 - lr * decay
};

// This block's chunk, as if it were a whole parameter.
DEVICE Parameter my_chunk(const Settings* settings) {
    const Parameter* table = (const Parameter*)(settings + 1);
    int low = 0;
    for (int high = settings->count; high - low > 1;) {
        int middle = (low + high) / 2;
        if (table[middle].first_block <= blockIdx.x) low = middle;
        else high = middle;
    }
    Parameter p = table[low];
    i64 start = (blockIdx.x - p.first_block) * CHUNK;
    p.weight += start, p.gradient += start, p.mean += start, p.square += start;
    p.size = min(p.size - start, (i64)CHUNK);
    return p;
}

KERNEL(256) measure(float* squares, const Settings* settings) {
    Parameter p = my_chunk(settings);
    float sum = 0;
#pragma unroll 8
    for (int i = threadIdx.x; i < (int)p.size; i += 256) sum += p.gradient[i] * p.gradient[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) squares[blockIdx.x] = sum;
}

KERNEL(256) update(float* norm, const float* total, const Settings* settings) {
    const Settings s = *settings;
    float length = sqrtf(*total), clip = fminf(1, s.max_norm / (length + 1e-6f));
    if (blockIdx.x == 0 && threadIdx.x == 0) *norm = length;
    if (!(length < INF)) return;
    Parameter p = my_chunk(settings);
    for (int i = threadIdx.x; i < (int)p.size; i += 256) {
        float weight = p.weight[i], gradient = p.gradient[i] * clip, mean = p.mean[i], square = p.square[i];
        p.mean[i] = mean += s.mean_rate * (gradient - mean);
        p.square[i] = square += s.square_rate * (gradient * gradient - square);
        p.weight[i] = weight * (float)p.shrink - s.pace * mean / (sqrtf(square * s.unbias) + s.eps);
    }
}
