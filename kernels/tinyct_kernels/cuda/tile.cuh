// Tiles: how a block holds pieces of a matrix, and moves them in and out.
//
// A block owns ROWS rows of its result, 16 to a warp. The rows of the other matrix stream past it through
// shared memory, STEP at a time, in a ring of STAGES buffers. Every row in a tile is D wide.
#include "tile_ptx.cuh"

constexpr int THREADS = 2 * ROWS;
constexpr int ROW_BYTES = D * sizeof(real);
constexpr int LINE = ROW_BYTES < 128 ? ROW_BYTES : 128;

// R rows in shared memory, cut into panels LINE bytes wide. The 16-byte pieces of a line are permuted by
// its row, so that a column of 8 pieces falls in 8 different banks. It is also the layout that wgmma reads.
template <int R>
struct alignas(16) Tile {
    char bytes[R * ROW_BYTES];

    DEVICE static u32 offset(u32 row, u32 byte) {
        u32 permutation = row * LINE / 128 % (LINE / 16) * 16;
        return byte / LINE * R * LINE + row * LINE + (byte % LINE ^ permutation);
    }
    DEVICE u32 address(u32 row, u32 byte) const {
        return shared_address(bytes) + offset(row, byte);
    }
    template <class Value>
    DEVICE Value& at(u32 row, u32 byte) { return *(Value*)(bytes + offset(row, byte)); }
};

// A (ROWS, N) matrix of floats in registers, as the tensor cores lay it out. A thread has parts of two
// rows, its `half` 0 and 1, and shares them with the three other threads of its quad.
template <int N>
struct Sums {
    static constexpr int SIZE = N / 2;
    float x[SIZE];
    DEVICE float& operator[](int e) { return x[e]; }
};
DEVICE constexpr int half_of(int e) { return e / 2 % 2; }
DEVICE int row_of(int half) { return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + 8 * half; }
DEVICE int column_of(int e) { return e / 4 * 8 + threadIdx.x % 4 * 2 + e % 2; }

// Calls visit(e, half, column) for this thread's part of a Sums<STEP>.
template <class Visit>
DEVICE void each_score(Visit visit) {
    UNROLL for (int e = 0; e < STEP / 2; e++) visit(e, half_of(e), column_of(e));
}

DEVICE float quad_sum(float x) {
    x += __shfl_xor_sync(ALL_LANES, x, 1);
    return x + __shfl_xor_sync(ALL_LANES, x, 2);
}

// Calls visit(row, byte) for this thread's share of the 16-byte pieces of R rows.
template <int R, class Visit>
DEVICE void each_piece(Visit visit) {
    constexpr int PIECES = ROW_BYTES / 16, AT_ONCE = THREADS / PIECES;
    static_assert(R % AT_ONCE == 0);
    UNROLL for (int row = 0; row < R; row += AT_ONCE)
        visit(row + threadIdx.x / PIECES, threadIdx.x % PIECES * 16);
}

// Start copying R rows of a matrix, from row `first`. Those from `end` on are zeros.
template <int R>
DEVICE void fetch(Tile<R>& tile, const real* matrix, int width, int first, int end) {
    const char* corner = (const char*)(matrix + (i64)first * width);
    each_piece<R>([&](int row, int byte) {
        u32 from = row * width * sizeof(real) + byte;
        copy_async<16>(tile.address(row, byte), corner + from, row < end - first);
    });
}

// Likewise for notes: a few bytes about each row, such as its rank.
template <class Note>
DEVICE void fetch(Note (&notes)[STEP], const Note* all, int first, int end) {
    static_assert(STEP <= THREADS);
    int n = threadIdx.x;
    if (n < STEP) copy_async<sizeof(Note)>(shared_address(notes + n), all + first + n, n < end - first);
}

// Write sums to rows first..end of a matrix, by way of a tile that is no longer needed, for wide stores.
DEVICE void store(real* matrix, int width, int first, int end, Sums<D>& sums, Tile<ROWS>& spare) {
    await_copies<0>();
    __syncthreads();  // the tile is spare
    UNROLL for (int e = 0; e < sums.SIZE; e += 2) {
        int row = row_of(half_of(e)), byte = column_of(e) * sizeof(real);
        if (sizeof(real) == 2) spare.at<u32>(row, byte) = round_pair(sums[e], sums[e + 1]);
        else spare.at<float2>(row, byte) = {sums[e], sums[e + 1]};
    }
    __syncthreads();  // the tile is full
    char* corner = (char*)(matrix + (i64)first * width);
    each_piece<ROWS>([&](int row, int byte) {
        u32 to = row * width * sizeof(real) + byte;
        if (row < end - first) *(float4*)(corner + to) = spare.at<float4>(row, byte);
    });
}

// The block's buffers, which begin with their tiles. tile.py works out SHARED_BYTES.
template <class Buffers>
DEVICE Buffers& shared_as() {
    static_assert(sizeof(Buffers) == SHARED_BYTES);
    return *(Buffers*)shared_memory();
}

// Keeps the copies STAGES - 1 steps ahead of the arithmetic. fill(stage, step) starts a step's copies.
template <class Fill>
struct Stream {
    int steps;
    Fill fill;

    DEVICE Stream(int steps, Fill fill) : steps(steps), fill(fill) {
        UNROLL for (int step = 1 - STAGES; step < 0; step++) look_ahead(step);
    }
    // Wait for a step's copies, and for those that were started before the stream. Returns their stage.
    DEVICE int arrive(u32 step) {
        await_copies<STAGES - 2>();
        __syncthreads();  // every thread's copies are in, and every thread has left the step before
        return step % STAGES;
    }
    // Once in each step, after `arrive`: refill the stage of the step before.
    DEVICE void look_ahead(int step) {
        int ahead = step + STAGES - 1;
        if (ahead < steps) fill(u32(ahead) % STAGES, ahead);
        commit_copies();
    }
};

DEVICE int steps_over(int rows) { return (rows + STEP - 1) / STEP; }

// Two products, in three makes. On Hopper they run in the background, and nothing may touch the sums
// until finish<PENDING>(sums), which waits for all but the last PENDING products.
//
//   dots(s, a, b, add)   s (ROWS, STEP) = a (ROWS, D) b (STEP, D)ᵀ, plus s if `add`
//   mix(y, p, b)         y (ROWS, D) += p (ROWS, STEP) b (STEP, D)
#if WGMMA
#include "tile_wgmma.cuh"
#elif MMA
#include "tile_mma.cuh"
#else
#include "tile_fma.cuh"
#endif

template <int PENDING = 0, int N>
DEVICE void finish(Sums<N>& sums) {
#if WGMMA
    await_products<PENDING>();
    UNROLL for (int e = 0; e < sums.SIZE; e++) pin(sums[e]);
#endif
}
