// Dropout, and its gradient too. Reads x (rows, width); writes y. Saves nothing: the mask is drawn again.
#include "rows.cuh"

KERNEL(128) drop(real* y, const real* x, i64 rows, i64 width, DROPOUT) {
    int column = my_column();
    if (column >= width) return;
    MY_ROWS(row, rows) {
        Pack value = load(x + row * width + column), factor = mask(row, column, keys, site, threshold, boost);
        EACH(i) value[i] *= factor[i];
        store(y + row * width + column, value);
    }
}
