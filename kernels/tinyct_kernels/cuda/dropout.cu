// residual + dropout(x), and dropout's gradient too. Reads x and residual (rows, width); writes y.
// The residual or the keys may be null. Saves nothing: the mask is drawn again.
#include "rows.cuh"

KERNEL(128) drop(real* y, const real* x, const real* residual, i64 rows, i64 width, DROPOUT) {
    int column = my_column();
    if (column >= width) return;
    MY_ROWS(row, rows) {
        Pack factor;
        store(y + row * width + column, summed(factor, x, residual, row, width, keys, site, threshold, boost));
    }
}
