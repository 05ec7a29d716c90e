// The products of tile.cuh in float32, on the ordinary units: the tensor cores would round the operands.

DEVICE void dots(Sums<STEP>& s, Tile<ROWS>& a, Tile<STEP>& b, bool add = false) {
    if (!add) s = {};
    _Pragma("unroll 2") for (int byte = 0; byte < ROW_BYTES; byte += 16) {
        UNROLL for (int e = 0; e < s.SIZE; e++) {
            float4 u = a.at<float4>(row_of(half_of(e)), byte), v = b.at<float4>(column_of(e), byte);
            s[e] = fmaf(u.w, v.w, fmaf(u.z, v.z, fmaf(u.y, v.y, fmaf(u.x, v.x, s[e]))));
        }
    }
}

// A row of p is spread over a quad, whose threads take turns to show their parts.
DEVICE void mix(Sums<D>& y, Sums<STEP>& p, Tile<STEP>& b) {
    _Pragma("unroll 1") for (int turn = 0; turn < 4; turn++) {
        int lane = threadIdx.x % 32 / 4 * 4 + turn;
        UNROLL for (int n = 0; n < STEP / 4; n++) {
            int part = n / 2 * 4 + n % 2;
            int row = n / 2 * 8 + turn * 2 + n % 2;  // column_of(part), in that lane
            float weight[2];
            UNROLL for (int h = 0; h < 2; h++) weight[h] = __shfl_sync(ALL_LANES, p[part + 2 * h], lane);
            UNROLL for (int e = 0; e < y.SIZE; e += 2) {
                float2 v = b.at<float2>(row, column_of(e) * 4);
                y[e] = fmaf(weight[half_of(e)], v.x, y[e]);
                y[e + 1] = fmaf(weight[half_of(e)], v.y, y[e + 1]);
            }
        }
    }
}
