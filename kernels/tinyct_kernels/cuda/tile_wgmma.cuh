// The products of tile.cuh in bfloat16, on Hopper's tensor cores: four warps together take 64 rows, and
// the operands are read straight from shared memory while the warps go on with other work.

// Tells wgmma where a tile starts, how far apart its panels and its groups of 8 rows are, all in units of
// 16 bytes, and which permutation it has. Adding offset / 16 moves the start.
template <int R>
DEVICE u64 describe(Tile<R>& tile) {
    constexpr u64 PANEL = R * LINE / 16, GROUP = 8 * LINE / 16, PERMUTATION = 128 / LINE;
    return shared_address(tile.bytes) % (1 << 18) / 16 | PANEL << 16 | GROUP << 32 | PERMUTATION << 62;
}

DEVICE void dots(Sums<STEP>& s, Tile<ROWS>& a, Tile<STEP>& b, bool add = false) {
    // The shuffle shows the compiler that a warp's lanes agree, so that it keeps one copy of the description.
    u32 first_row = ROWS == 64 ? 0 : __shfl_sync(ALL_LANES, threadIdx.x / 128 * 64, 0);
    u64 left = describe(a) + first_row * LINE / 16, right = describe(b);
    begin_products();
    UNROLL for (int byte = 0; byte < ROW_BYTES; byte += 32, add = true)
        wgmma_shared<STEP>(s.x, left + a.offset(0, byte) / 16, right + b.offset(0, byte) / 16, add);
    commit_products();
}

DEVICE void mix(Sums<D>& y, Sums<STEP>& p, Tile<STEP>& b) {
    u32 left[STEP / 16][4];
    UNROLL for (int n = 0; n < STEP / 4; n++) left[n / 4][n % 4] = round_pair(p[2 * n], p[2 * n + 1]);
    UNROLL for (int e = 0; e < y.SIZE; e++) pin(y[e]);
    begin_products();
    UNROLL for (int row = 0; row < STEP; row += 16)
        wgmma_registers<D>(y.x, left[row / 16], describe(b) + b.offset(row, 0) / 16);
    commit_products();
}
