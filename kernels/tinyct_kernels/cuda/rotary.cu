// Rotary positions, and their gradient too, which turns the other `way`. Reads x (rows, 2 * width), and cos and
// sin (rows, half), where a head is 2 * half wide; writes y. Saves nothing.
// A thread owns a pack in the first half of a head, and the pack at the same place in the second half.
#include "rows.cuh"

KERNEL(128) turn(real* y, const real* x, const float* cos, const float* sin, double way, i64 rows, i64 width,
                 i64 half) {
    int column = my_column();
    if (column >= width) return;
    int angle = column % (int)half;
    MY_ROWS(row, rows) {
        i64 at = 2 * (row * width + column) - angle;
        Pack u = load(x + at), v = load(x + at + half), first, second;
        Pack c = load(cos + row * half + angle), s = load(sin + row * half + angle);
        EACH(i) {
            s[i] *= (float)way;
            first[i] = u[i] * c[i] - v[i] * s[i];
            second[i] = v[i] * c[i] + u[i] * s[i];
        }
        store(y + at, first), store(y + at + half, second);
    }
}
