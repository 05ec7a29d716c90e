// What comes before cuBLAS's product, in one launch. Reads weight (width * inner numbers) and bias (width,).
// Writes `rounded`, the weight as `real`, which is saved; and the bias into each row of y (rows, width), for
// the product to be added to. Either job is left out if its count of rows is 0.
#include "rows.cuh"

KERNEL(128) prepare(real* rounded, const float* weight, i64 inner, real* y, const float* bias, i64 rows,
                    i64 width) {
    int column = my_column();
    if (column >= width) return;
    MY_ROWS(row, inner) store(rounded + row * width + column, load(weight + row * width + column));
    Pack shift = rows ? load(bias + column) : Pack{};
    MY_ROWS(row, rows) store(y + row * width + column, shift);
}
