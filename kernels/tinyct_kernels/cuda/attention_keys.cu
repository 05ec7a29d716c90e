// The gradient of attention's keys and values: dk = scale * dsᵀ q and dv = dropout(p)ᵀ dy. A block owns keys
// and the queries stream past, so the scores are transposed here: a row is a key, and a column a query.
//
// Reads   what attention.cuh lists; dy (queries, heads * D); notes (heads, queries), of attention_queries.cu
// Writes  dk and dv (keys, heads * D); where heads share their keys, the caller adds up each group
#include "attention.cuh"

struct Buffers {
    Tile<ROWS> k, v;
    Tile<STEP> q[STAGES], dy[STAGES];
    Query notes[STAGES][STEP];
};

KERNEL(THREADS, BLOCKS) attention_keys(ATTENTION, const real* dy, const Query* notes, real* dk, real* dv,
                                       i64 queries) {
    Buffers& shared = shared_as<Buffers>();
    const Block<true> block(spans, heads, kv_heads, key_ranks);
    notes += block.head * queries;
    block.fetch_own(shared.k, k);
    block.fetch_own(shared.v, v);
    Stream stream(block.steps(), [&](int stage, int step) {
        block.fetch_others(step, shared.q[stage], q, shared.dy[stage], dy, shared.notes[stage], notes);
    });
    Sums<D> key_sums = {}, value_sums = {};

    for (int step = 0; step < stream.steps; step++) {
        const int stage = stream.arrive(step);
        const Query* query = shared.notes[stage];
        Sums<STEP> s, ds;
        dots(s, shared.k, shared.q[stage]);
        dots(ds, shared.v, shared.dy[stage]);
        stream.look_ahead(step);
        finish<1>(s);

        if (HAS_TABLE) block.add_table(s, step, table, reach, unscale);
        block.hide(s, step, query, window);
        each_score([&](int e, int, int column) { s[e] = weight(s[e], scale, query[column].level); });
        finish(ds);
        each_score([&](int e, int half, int column) {
            bool dropped = block.drops(query[column].key, step, half, column, threshold);
            ds[e] = score_gradient(s[e], ds[e], query[column].average, dropped, boost);
            if (dropped) s[e] = 0;
        });

        mix(value_sums, s, shared.dy[stage]);
        mix(key_sums, ds, shared.q[stage]);
        finish(value_sums);
        finish(key_sums);
    }

    UNROLL for (int e = 0; e < key_sums.SIZE; e++)
        key_sums[e] *= scale * LOG_2, value_sums[e] *= float(boost);
    block.store_own(dk, key_sums, shared.k);
    block.store_own(dv, value_sums, shared.v);
}
