// The products of tile.cuh in bfloat16, on the tensor cores of Ampere and later: each warp on its own,
// 16 x 16 x 16 at a time, with both operands loaded into registers.

DEVICE void dots(Sums<STEP>& s, Tile<ROWS>& a, Tile<STEP>& b, bool add = false) {
    u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32, left[4], right[4];
    if (!add) s = {};
    UNROLL for (int byte = 0; byte < ROW_BYTES; byte += 32) {
        load_matrices<false>(left, a.address(16 * warp + lane % 16, byte + lane / 16 * 16));
        UNROLL for (int row = 0; row < STEP; row += 16) {
            load_matrices<false>(right, b.address(row + lane % 16, byte + lane / 16 * 16));
            mma(s.x + row / 2, left, right[0], right[2]);
            mma(s.x + row / 2 + 4, left, right[1], right[3]);
        }
    }
}

// Sums are laid out as a left operand is, so p goes from one product into the next without moving.
DEVICE void mix(Sums<D>& y, Sums<STEP>& p, Tile<STEP>& b) {
    u32 lane = threadIdx.x % 32, left[4], right[4];
    UNROLL for (int row = 0; row < STEP; row += 16) {
        UNROLL for (int n = 0; n < 4; n++) left[n] = round_pair(p[row / 2 + 2 * n], p[row / 2 + 2 * n + 1]);
        UNROLL for (int byte = 0; byte < ROW_BYTES; byte += 32) {
            load_matrices<true>(right, b.address(row + lane % 16, byte + lane / 16 * 16));
            mma(y.x + byte / 4, left, right[0], right[1]);
            mma(y.x + byte / 4 + 4, left, right[2], right[3]);
        }
    }
}
