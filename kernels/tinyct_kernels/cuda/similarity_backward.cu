// A gradient of the similarity's log-sum-exp. With ds the softmax of each row of scores times its dy,
// da = scale * ds b and db = scale * dsᵀ a. OWNS_A chooses the first; for the second, a and b change places.
// Block (x, y) writes chunk y of its rows, so the scores are computed once for each chunk.
//
// Reads   own (owned, width), other (others, width), and the notes on their rows
// Writes  gradient (owned, width)
#include "similarity.cuh"

#if OWNS_A
typedef Row OwnNote;
typedef int OtherNote;
DEVICE Row of_a(Row own, int other) { return own; }
#else
typedef int OwnNote;
typedef Row OtherNote;
DEVICE Row of_a(int own, Row other) { return other; }
#endif

KERNEL(THREADS, BLOCKS) similarity_backward(const real* own, const real* other, const OwnNote* own_notes,
                                            const OtherNote* other_notes, real* gradient, i64 owned,
                                            i64 others, i64 width, float scale) {
    const int chunk = blockIdx.y;
    const OwnNote mine[2] = {own_notes[own_row(0, owned)], own_notes[own_row(1, owned)]};
    Sums<D> sums = {};
    auto use = [&](Sums<STEP>& s, Tile<STEP>& tile, const OtherNote* notes) {
        each_score([&](int e, int half, int column) {
            Row row = of_a(mine[half], notes[column]);
            s[e] = weight(s[e], scale, row.level) * row.dy;
        });
        mix(sums, s, tile);
        finish(sums);
    };
    each_tile(own, Groups(own_notes, owned), owned, other, other_notes, others, width, chunk, use);

    UNROLL for (int e = 0; e < sums.SIZE; e++) sums[e] *= scale * LOG_2;
    Tile<ROWS>& spare = shared_as<Buffers<OtherNote>>().own[0];
    store(gradient + chunk * D, width, blockIdx.x * ROWS, owned, sums, spare);
}
