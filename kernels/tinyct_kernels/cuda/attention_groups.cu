// Grouped heads: each query head has written its own gradient for the keys and values that its group shares.
// Reads those, (rows, group * width); writes their sums dk and dv (rows, width). A head is `size` wide.
#include "rows.cuh"

DEVICE Pack sum_of(const real* first, int group, int size) {
    Pack sum = {};
#pragma unroll 1
    for (int member = 0; member < group; member++) {
        Pack value = load(first + member * size);
        EACH(i) sum[i] += value[i];
    }
    return sum;
}

KERNEL(128) add_up(real* dk, real* dv, const real* each_dk, const real* each_dv, i64 rows, i64 width, i64 size,
                   i64 group) {
    int column = my_column();
    if (column >= width) return;
    int feature = column % (int)size;
    MY_ROWS(row, rows) {
        i64 to = row * width + column, from = (to - feature) * group + feature;
        store(dk + to, sum_of(each_dk + from, group, size));
        store(dv + to, sum_of(each_dv + from, group, size));
    }
}
