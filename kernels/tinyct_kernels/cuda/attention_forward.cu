// Attention: y = dropout(softmax(scale * q kᵀ + table)) v.
//
// Reads   what attention.cuh lists
// Writes  y (queries, heads * D)
// Saves   levels (heads, queries), from which any weight follows without the rest of its row
#include "attention.cuh"

struct Buffers {
    Tile<ROWS> q;
    Tile<STEP> k[STAGES], v[STAGES];
    int ranks[STAGES][STEP];
};

KERNEL(THREADS, BLOCKS) attention_forward(ATTENTION, real* y, float* levels, i64 queries) {
    Buffers& shared = shared_as<Buffers>();
    const Block<false> block(spans, heads, kv_heads, query_ranks);
    block.fetch_own(shared.q, q);
    Stream stream(block.steps(), [&](int stage, int step) {
        block.fetch_others(step, shared.k[stage], k, shared.v[stage], v, shared.ranks[stage], key_ranks);
    });
    const u32 key[2] = {block.dropout_key(0, keys, site), block.dropout_key(1, keys, site)};
    Softmax softmax;
    Sums<D> mixed = {};

    for (int step = 0; step < stream.steps; step++) {
        const int stage = stream.arrive(step);
        Sums<STEP> s;
        dots(s, shared.q, shared.k[stage]);
        stream.look_ahead(step);
        finish(s);

        if (HAS_TABLE) block.add_table(s, step, table, reach, unscale);
        block.hide(s, step, shared.ranks[stage], window);
        softmax.weigh(s, scale);
        each_score([&](int e, int half, int column) {
            if (block.drops(key[half], step, half, column, threshold)) s[e] = 0;
        });

        UNROLL for (int e = 0; e < mixed.SIZE; e++) mixed[e] *= softmax.shrink[half_of(e)];
        mix(mixed, s, shared.v[stage]);
        finish(mixed);
    }

    float factor[2];
    UNROLL for (int half = 0; half < 2; half++) {
        float total = softmax.total(half), level = softmax.level(half);
        factor[half] = total == 0 ? 0 : __fdividef(boost, total);
        if (block.exists(half)) levels[block.head * queries + block.row(half)] = level;
    }
    UNROLL for (int e = 0; e < mixed.SIZE; e++) mixed[e] *= factor[half_of(e)];
    block.store_own(y, mixed, shared.q);
}
