// A gradient of the similarity's log-sum-exp. With ds the softmax of each row of scores times its dy,
// da = scale * ds b and db = scale * dsᵀ a. OWNS_A chooses the first; for the second, a and b change places.
// Block (x, y) writes chunk y of its rows, so the scores are computed once for each chunk.
//
// Reads   own (owned, width), other (others, width), and their notes: a Row for a, and a group for b
// Writes  gradient (owned, width)
#include "similarity.cuh"

#if OWNS_A
typedef Row OwnNote;
typedef int OtherNote;
#else
typedef int OwnNote;
typedef Row OtherNote;
#endif

DEVICE float score_gradient(float s, float scale, Row a, int b_group) {
    return a.group == b_group ? 0 : weight(s, scale, a.level) * a.dy;
}
DEVICE float score_gradient(float s, float scale, int b_group, Row a) { return score_gradient(s, scale, a, b_group); }

KERNEL(THREADS, BLOCKS) similarity_backward(const real* own, const real* other, const OwnNote* own_notes,
                                            const OtherNote* other_notes, real* gradient, i64 owned, i64 others,
                                            i64 width, float scale) {
    Buffers<OtherNote>& shared = shared_as<Buffers<OtherNote>>();
    const int first = blockIdx.x * ROWS, chunk = blockIdx.y;
    OwnNote mine[2];
    UNROLL for (int half = 0; half < 2; half++) mine[half] = own_notes[min(first + row_of(half), int(owned) - 1)];
    Sums<D> sums = {};

    auto use = [&](Sums<STEP>& s, Tile<STEP>& tile, const OtherNote* notes) {
        each_score([&](int e, int half, int column) { s[e] = score_gradient(s[e], scale, mine[half], notes[column]); });
        mix(sums, s, tile);
        finish(sums);
    };
    each_tile(shared, own, owned, other, other_notes, others, width, chunk, use);

    UNROLL for (int e = 0; e < sums.SIZE; e++) sums[e] *= scale * LOG_2;
    store(gradient + chunk * D, width, first, owned, sums, shared.own[0]);
}
