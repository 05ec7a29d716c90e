// What the similarity kernels share. The op is defined in tinyct/autograd/similarity.py.
//
// A block owns ROWS rows of one matrix, and all the rows of the other stream past. No score leaves the
// registers. Rows are a whole number of chunks, each D wide, and a tile of scores takes a step for each.
#include "tile_softmax.cuh"

// The note on a row of a, for the gradient. The note on a row of b is just its group.
struct alignas(16) Row {
    float dy;
    float level;  // see Softmax
    int group;
};
DEVICE int group_of(int group) { return group; }
DEVICE int group_of(const Row& row) { return row.group; }

template <class Note>
struct Buffers {
    Tile<ROWS> own[WIDE ? STAGES : 1];  // rows of one chunk stay; wider ones pass through with the others
    Tile<STEP> other[STAGES];
    Note notes[STAGES][STEP];
};

// One of a thread's two rows. One that doesn't exist reads what belongs to the last that does.
DEVICE int own_row(int half, int owned) { return min(int(blockIdx.x) * ROWS + row_of(half), owned - 1); }

// The groups of a thread's two rows, and the range of those in its warp.
struct Groups {
    int mine[2], least, most;

    template <class Note>
    DEVICE Groups(const Note* notes, int owned) {
        UNROLL for (int half = 0; half < 2; half++) mine[half] = group_of(notes[own_row(half, owned)]);
        least = min(mine[0], mine[1]), most = max(mine[0], mine[1]);
        UNROLL for (int step = 4; step < 32; step *= 2) {
            least = min(least, __shfl_xor_sync(ALL_LANES, least, step));
            most = max(most, __shfl_xor_sync(ALL_LANES, most, step));
        }
    }

    // Give -inf to pairs of one group, and to others past the first `count`. Where groups are row numbers,
    // the range shows that most tiles have no such pair.
    template <class Note>
    DEVICE void hide(Sums<STEP>& s, const Note* notes, int count) const {
        bool near = count < STEP;
        UNROLL for (int n = 0; n < STEP; n += 32) {
            int group = group_of(notes[n + threadIdx.x % 32]);
            near |= least <= group && group <= most;
        }
        if (!__any_sync(ALL_LANES, near)) return;
        each_score([&](int e, int half, int column) {
            if ((group_of(notes[column]) == mine[half]) | (column >= count)) s[e] = -INF;
        });
    }
};

// Calls use(s, tile, notes) for each STEP others. s is their dot products with the block's own rows, -inf
// where hidden, and the tile holds their chunk number `last`.
template <class Note, class Use>
DEVICE void each_tile(const real* own, const Groups& groups, int owned, const real* other, const Note* notes,
                      int others, int width, int last, Use use) {
    Buffers<Note>& shared = shared_as<Buffers<Note>>();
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
        groups.hide(s, shared.notes[stage], others - first);
        use(s, shared.other[stage], shared.notes[stage]);
    }
}
