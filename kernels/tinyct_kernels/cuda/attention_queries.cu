// The gradient of attention's queries and table: dq = scale * ds k, with ds the gradient of the scores.
//
// Reads   what attention.cuh lists; y and levels, from the forward kernel; dy (queries, heads * D)
// Writes  dq (queries, heads * D); dtables (blocks, 2 * reach + 1), zeros before, for the caller to add up
// Saves   notes (heads, queries), for attention_keys.cu
#include "attention.cuh"
#include "attention_table.cuh"

struct Buffers {
    Tile<ROWS> q, dy;
    Tile<STEP> k[STAGES], v[STAGES];
    int ranks[STAGES][STEP];
#if HAS_TABLE
    float ds[ROWS][STEP];
#endif
};

// The dot product of two rows of D, by a quad.
DEVICE float row_dot(const real* a, const real* b) {
    struct alignas(16) Piece { real x[16 / sizeof(real)]; };
    float sum = 0;
    UNROLL for (int n = 0; n < ROW_BYTES / 16; n += 4) {
        Piece u = ((const Piece*)a)[n + threadIdx.x % 4], v = ((const Piece*)b)[n + threadIdx.x % 4];
        UNROLL for (int i = 0; i < 16 / sizeof(real); i++) sum = fmaf(u.x[i], v.x[i], sum);
    }
    return quad_sum(sum);
}

KERNEL(THREADS, BLOCKS) attention_queries(ATTENTION, const real* y, const float* levels, const real* dy,
                                          real* dq, float* dtables, Query* notes, i64 queries) {
    Buffers& shared = shared_as<Buffers>();
    const Block<false> block(spans, heads, kv_heads, query_ranks);
    block.fetch_own(shared.q, q);
    block.fetch_own(shared.dy, dy);
    Stream stream(block.steps(), [&](int stage, int step) {
        block.fetch_others(step, shared.k[stage], k, shared.v[stage], v, shared.ranks[stage], key_ranks);
    });
    Query mine[2];
    UNROLL for (int half = 0; half < 2; half++) {
        i64 row = block.row(half), start = row * block.width + block.head * D;
        // With a level of +inf, a row that doesn't exist has no weights, and adds nothing to the table.
        float level = block.exists(half) ? levels[block.head * queries + row] : INF;
        float average = row_dot(y + start, dy + start);
        mine[half] = {level, average, block.rank[half], block.dropout_key(half, keys, site)};
    }
    UNROLL for (int half = 0; half < 2; half++)
        if (block.exists(half)) notes[block.head * queries + block.row(half)] = mine[half];
#if HAS_TABLE
    TableGradient dtable{shared.ds, dtables + blockIdx.x * (2 * reach + 1) + reach, int(reach)};
#endif
    Sums<D> sums = {};

    for (int step = 0; step < stream.steps; step++) {
        const int stage = stream.arrive(step);
        Sums<STEP> s, ds;
        dots(s, shared.q, shared.k[stage]);
        dots(ds, shared.dy, shared.v[stage]);
        stream.look_ahead(step);
        finish<1>(s);

        if (HAS_TABLE) block.add_table(s, step, table, reach, unscale);
        block.hide(s, step, shared.ranks[stage], window);
        each_score([&](int e, int half, int) { s[e] = weight(s[e], scale, mine[half].level); });
        finish(ds);
        each_score([&](int e, int half, int column) {
            bool dropped = block.drops(mine[half].key, step, half, column, threshold);
            ds[e] = score_gradient(s[e], ds[e], mine[half].average, dropped, boost);
        });

        mix(sums, ds, shared.k[stage]);
#if HAS_TABLE
        dtable.add(ds, block.first(step) - block.own + block.shift);
#endif
        finish(sums);
    }

#if HAS_TABLE
    dtable.close();
#endif
    UNROLL for (int e = 0; e < sums.SIZE; e++) sums[e] *= scale * LOG_2;
    block.store_own(dq, sums, shared.q);
}
