// What the similarity kernels share. The op is defined in tinyct/autograd/similarity.py.
//
// A block owns ROWS rows of one matrix, and all the rows of the other stream past. No score leaves the
// registers. Rows are a whole number of chunks, each D wide, and a tile of scores takes a step for each.
#include "tile_softmax.cuh"

// What the gradient needs to know about a row of a. Of a row of b it needs only the group.
struct alignas(16) Row {
    float dy;
    float level;  // see Softmax
    int group;
};

template <class Note>
struct Buffers {
    Tile<ROWS> own[WIDE ? STAGES : 1];  // rows of one chunk stay; wider ones pass through with the others
    Tile<STEP> other[STAGES];
    Note notes[STAGES][STEP];
};

// Calls use(s, tile, notes) for each STEP others. s is their dot products with the block's own rows, -inf past
// the end, and the tile holds their chunk number `last`.
template <class Note, class Use>
DEVICE void each_tile(Buffers<Note>& shared, const real* own, int owned, const real* other, const Note* notes,
                      int others, int width, int last, Use use) {
    const int chunks = WIDE ? width / D : 1, first_own = blockIdx.x * ROWS;
    if (!WIDE) fetch(shared.own[0], own, D, first_own, owned);
    Stream stream(steps_over(others) * chunks, [&](int stage, int step) {
        int first = step / chunks * STEP, column = (last + 1 + step) % chunks * D;
        if (WIDE) fetch(shared.own[WIDE * stage], own + column, width, first_own, owned);
        fetch(shared.other[stage], other + column, chunks * D, first, others);
        fetch(shared.notes[stage], notes, first, others);
    });
    for (int first = 0, step = 0, stage; first < others; first += STEP) {
        Sums<STEP> s;
        for (int chunk = 0; chunk < chunks; chunk++, step++) {
            stage = stream.arrive(step);
            dots(s, shared.own[WIDE * stage], shared.other[stage], chunk > 0);
            stream.look_ahead(step);
            finish(s);
        }
        if (others - first < STEP)
            each_score([&](int e, int, int column) { if (column >= others - first) s[e] = -INF; });
        use(s, shared.other[stage], shared.notes[stage]);
    }
}
