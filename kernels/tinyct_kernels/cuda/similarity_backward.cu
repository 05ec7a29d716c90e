// A gradient of the similarity's log-sum-exp. With ds the softmax of each row of scores times its dy,
// da = scale * ds b and db = scale * dsᵀ a. OWNS_A chooses the first; for the second, a and b change places.
// Where a meets itself the two are one, scale * (ds + dsᵀ) a, and SYMMETRIC gives it in one pass.
// Block (x, y) writes chunk y of its rows, so the scores are computed once for each chunk.
//
// Reads   own (owned, width), other (others, width), and the notes on their rows
// Writes  gradient (owned, width)
#include "similarity.cuh"

#if SYMMETRIC
typedef Row OwnNote, OtherNote;
#elif OWNS_A
typedef Row OwnNote;
typedef int OtherNote;
#else
typedef int OwnNote;
typedef Row OtherNote;
#endif

// A score's gradient through the softmax of one of its two rows. A row of b has none.
DEVICE float through(Row row, float score, float scale) { return weight(score, scale, row.level) * row.dy; }
DEVICE float through(int, float, float) { return -0.f; }  // adding -0 compiles to nothing

KERNEL(THREADS, BLOCKS) similarity_backward(const real* own, const real* other, const OwnNote* own_notes,
                                            const OtherNote* other_notes, real* gradient, i64 owned,
                                            i64 others, i64 width, float scale) {
    const int chunk = blockIdx.y;
    const OwnNote mine[2] = {own_notes[own_row(0, owned)], own_notes[own_row(1, owned)]};
    Sums<D> sums = {};
    auto use = [&](Sums<STEP>& s, Tile<STEP>& tile, const OtherNote* notes) {
        each_score([&](int e, int half, int column) {
            s[e] = through(mine[half], s[e], scale) + through(notes[column], s[e], scale);
        });
        mix(sums, s, tile);
        finish(sums);
    };
    each_tile(own, Groups(own_notes, owned), owned, other, other_notes, others, width, chunk, use);

    UNROLL for (int e = 0; e < sums.SIZE; e++) sums[e] *= scale * LOG_2;
    Tile<ROWS>& spare = shared_as<Buffers<OtherNote>>().own[0];
    store(gradient + chunk * D, width, blockIdx.x * ROWS, owned, sums, spare);
}
