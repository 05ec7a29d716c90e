// What the three attention kernels share. The op is defined in tinyct/autograd/attention.py.
//
// A block takes one head of up to ROWS rows of one sequence. They are its own rows, queries or keys, and the
// others stream past. No score leaves the chip (Dao et al. 2022). Each result is written by one block, in a
// fixed order, so a run repeats bit for bit; the price is that both backward kernels compute the scores.
#include "tile_softmax.cuh"

// A block's share of the work, from attention_plan.py. Rows are numbered through the whole batch.
struct alignas(16) Span {
    int own, own_end;      // its first row, and the end of that row's sequence
    int other, other_end;  // the others: outside these, every pair is hidden
    int clear, clear_end;  // inside these, no pair is hidden
    int first_key;         // of the sequence
    int shift;             // key - query + shift is the distance, for the table and the window
};

// The note on one head of a query, for a block that owns keys. The note on a key is just its rank.
struct alignas(16) Query {
    float level;    // see Softmax
    float average;  // of dy . v over the keys, by weight; which is dy . y
    int rank;
    u32 key;  // for dropout
};
DEVICE bool hidden(int query_rank, int key_rank) { return key_rank > query_rank; }
DEVICE bool hidden(int key_rank, const Query& query) { return hidden(query.rank, key_rank); }

// The arguments that each kernel starts with. q is (queries, heads * D), k and v are (keys, kv_heads * D), and
// the table is (heads, 2 * reach + 1). A query sees `window` places to either side, which is below 2^30.
// `scale` includes log2(e), and `unscale` is one over the scale without it.
#define ATTENTION                                                                           \
    const Span *spans, const real *q, const real *k, const real *v, const int *query_ranks, \
    const int *key_ranks, const float *table, i64 heads, i64 kv_heads, i64 window, i64 reach, \
    float scale, float unscale, DROPOUT

template <bool OWNS_KEYS>
struct Block : Span {
    int head, width, kv_head, kv_width, rank[2];

    DEVICE Block(const Span* spans, u32 heads, u32 kv_heads, const int* own_ranks)
        : Span(spans[blockIdx.x / heads]), head(blockIdx.x % heads), width(heads * D),
          kv_head(HAS_GROUPS ? head * kv_heads / heads : head), kv_width(HAS_GROUPS ? kv_heads * D : width) {
        UNROLL for (int half = 0; half < 2; half++) rank[half] = own_ranks[row(half)];
    }

    // A thread's two rows. One that doesn't exist reads what belongs to the last that does.
    DEVICE bool exists(int half) const { return own + row_of(half) < own_end; }
    DEVICE int row(int half) const { return min(own + row_of(half), own_end - 1); }
    DEVICE int steps() const { return steps_over(other_end - other); }
    DEVICE int first(int step) const { return other + step * STEP; }
    DEVICE int distance(int step, int half, int column) const {
        int ahead = first(step) + column - (own + row_of(half));
        return (OWNS_KEYS ? -ahead : ahead) + shift;
    }

    // This head of some rows: of k or v, which a group of heads shares, or else of q or dy.
    template <bool OF_KEYS, int R>
    DEVICE void fetch_head(Tile<R>& tile, const real* all, int first, int end) const {
        fetch(tile, all + (OF_KEYS ? kv_head : head) * D, OF_KEYS ? kv_width : width, first, end);
    }
    DEVICE void fetch_own(Tile<ROWS>& tile, const real* all) const {
        fetch_head<OWNS_KEYS>(tile, all, own, own_end);
    }
    template <class Note>
    DEVICE void fetch_others(int step, Tile<STEP>& a, const real* all_a, Tile<STEP>& b, const real* all_b,
                             Note (&notes)[STEP], const Note* all_notes) const {
        fetch_head<!OWNS_KEYS>(a, all_a, first(step), other_end);
        fetch_head<!OWNS_KEYS>(b, all_b, first(step), other_end);
        fetch(notes, all_notes, first(step), other_end);
    }
    DEVICE void store_own(real* all, Sums<D>& sums, Tile<ROWS>& spare) const {
        store(all + head * D, width, own, own_end, sums, spare);
    }

    // Add the table to scores that are not yet scaled.
    DEVICE void add_table(Sums<STEP>& s, int step, const float* table, int reach, float unscale) const {
        const float* middle = table + head * (2 * reach + 1) + reach;
        each_score([&](int e, int half, int column) {
            int distance = this->distance(step, half, column);
            s[e] = fmaf(middle[max(-reach, min(distance, reach))], unscale, s[e]);
        });
    }

    // Give -inf to pairs that their ranks or the window hide, and to others past the end. Most steps have none.
    template <class Note>
    DEVICE void hide(Sums<STEP>& s, int step, const Note* notes, int window) const {
        if (clear <= first(step) && first(step + 1) <= clear_end) return;
        each_score([&](int e, int half, int column) {
            bool far = HAS_WINDOW && u32(distance(step, half, column) + window) > u32(2 * window);
            if (far | hidden(rank[half], notes[column]) | (column >= other_end - first(step))) s[e] = -INF;
        });
    }

    // Whether dropout takes a pair, given the query's key for this head.
    DEVICE bool drops(u32 key, int step, int half, int column, u32 threshold) const {
        int position = (OWNS_KEYS ? own + row_of(half) : first(step) + column) - first_key;
        return HAS_DROPOUT && fold(key, position) < threshold;
    }
    DEVICE u32 dropout_key(int half, const u32* keys, u32 site) const {
        return HAS_DROPOUT ? fold(fold(keys[row(half)], site), head) : 0;
    }
};

// The softmax's gradient: that of a score, given its weight p, and dp = dy . v.
DEVICE float score_gradient(float p, float dp, float average, bool dropped, float boost) {
    return p * fmaf(dropped ? 0 : dp, HAS_DROPOUT ? boost : 1, -average);
}
