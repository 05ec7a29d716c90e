// The instructions of tile_ptx.cuh on the CPU, after the PTX manual. What runs in the background happens as
// late as it may, and a copy's target is NaN until then, so that a missing wait or barrier shows.

namespace emulator {

// A thread's unfinished jobs, in batches.
template <class Job> struct Queue {
    Job jobs[256];
    int batch_of[256];
    unsigned done, started, batches;

    void start(const Job& job) { batch_of[started % 256] = batches, jobs[started++ % 256] = job; }
    void finish(int pending) {
        while (done < started && batch_of[done % 256] < int(batches) - pending) jobs[done++ % 256].run();
    }
};

inline char* at_shared(u32 address) { return (char*)shared(nullptr, dynamic_bytes) + address; }
inline float part_of(u32 pair, int i) { return __uint_as_float(pair >> 16 * (i % 2) << 16); }

struct Copy {
    char *to, bytes[16];
    int size;
    void run() { memcpy(to, bytes, size); }
};
static Queue<Copy> copies[512];

// Rows lane / 4 and lane / 4 + 8 of a (16, 16) left operand, from the registers of the lane's quad.
struct Left { u32 pairs[4]; };
template <class Posted> void gather(float (&rows)[2][16], Posted left_of) {
    for (int k = 0; k < 16; k++)
        for (int half = 0; half < 2; half++)
            rows[half][k] = part_of(left_of(threadIdx.x % 32 / 4 * 4 + k % 8 / 2).pairs[k / 8 * 2 + half], k);
}

// Element (n, k) of the operand that a wgmma descriptor stands for. Either k or n runs along its lines.
inline float described(u64 descriptor, int n, int k, bool transposed) {
    u32 start = descriptor % 16384 * 16, leading = (descriptor >> 16) % 16384 * 16;
    u32 stride = (descriptor >> 32) % 16384 * 16, line = 256 >> (descriptor >> 62);
    u32 address = transposed ? start + 2 * n / line * leading + 2 * n % line + k / 8 * stride + k % 8 * line
                             : start + n / 8 * stride + n % 8 * line + 2 * k;
    return *(bf16*)at_shared(address ^ address / 128 % (line / 16) * 16);
}

struct Product {
    float* d;
    int columns;
    u64 a, b;  // without a, `rows` has it, and b is transposed
    bool add;
    float rows[2][16];

    void run() {
        int lane = threadIdx.x % 32, row = threadIdx.x % 128 / 32 * 16 + lane / 4;
        for (int i = 0; a && i < 32; i++)
            rows[i / 16][i % 16] = described(a, row + i / 16 * 8, i % 16, false);
        for (int n = 0; n < columns / 4; n++) {
            float &upper = d[n / 2 * 4 + n % 2], &lower = d[n / 2 * 4 + n % 2 + 2];
            if (!add) upper = lower = 0;
            for (int k = 0; k < 16; k++) {
                float right = described(b, n / 2 * 8 + lane % 4 * 2 + n % 2, k, !a);
                upper += rows[0][k] * right, lower += rows[1][k] * right;
            }
        }
    }
};
static Queue<Product> products[WGMMA ? 512 : 1];

}  // namespace emulator

#define APART __attribute__((noinline)) inline  // unrolled copies of these would be slow to compile

inline void* shared_memory() { return emulator::at_shared(0); }
inline u32 shared_address(const void* p) { return (const char*)p - emulator::at_shared(0); }
inline float power_of_two(float x) { return exp2f(x); }
inline u32 round_pair(float low, float high) { return bf16(low).bits | u32(bf16(high).bits) << 16; }

#if !PLAIN_COPIES
template <int BYTES> APART void copy_async(u32 to, const void* from, bool exists) {
    if (to % BYTES || (u64)from % BYTES) abort();
    emulator::Copy copy = {emulator::at_shared(to), {}, BYTES};
    if (exists) memcpy(copy.bytes, from, BYTES);
    memset(copy.to, 0xFF, BYTES);
    emulator::copies[threadIdx.x].start(copy);
}
inline void commit_copies() { emulator::copies[threadIdx.x].batches++; }
template <int PENDING> void await_copies() { emulator::copies[threadIdx.x].finish(PENDING); }
#endif

template <bool TRANSPOSE> APART void load_matrices(u32 (&m)[4], u32 row) {
    struct Line { unsigned short x[8]; };
    if (row % 16) abort();
    auto lines = emulator::warp_exchange(*(Line*)emulator::at_shared(row));
    int r = threadIdx.x % 32 / 4, c = threadIdx.x % 4 * 2;
    for (int i = 0; i < 4; i++) {
        auto at = [&](int c) -> u32 { return TRANSPOSE ? lines[8 * i + c].x[r] : lines[8 * i + r].x[c]; };
        m[i] = at(c) | at(c + 1) << 16;
    }
}

APART void mma(float* d, const u32 (&a)[4], u32 b0, u32 b1) {
    struct Operands { emulator::Left a; u32 b[2]; };
    auto lanes = emulator::warp_exchange(Operands{{a[0], a[1], a[2], a[3]}, {b0, b1}});
    float rows[2][16];
    emulator::gather(rows, [&](int lane) { return lanes[lane].a; });
    for (int e = 0; e < 4; e++)
        for (int k = 0, column = threadIdx.x % 4 * 2 + e % 2; k < 16; k++)
            d[e] += rows[e / 2][k] * emulator::part_of(lanes[column * 4 + k % 8 / 2].b[k / 8], k);
}

template <int N> APART void wgmma_shared(float* d, u64 a, u64 b, int add) {
    emulator::products[threadIdx.x].start({d, N, a, b, bool(add)});
}
template <int N> APART void wgmma_registers(float* d, const u32 (&a)[4], u64 b) {
    auto lanes = emulator::warp_exchange(emulator::Left{a[0], a[1], a[2], a[3]});
    emulator::Product product = {d, N, 0, b, true};
    emulator::gather(product.rows, [&](int lane) { return lanes[lane]; });
    emulator::products[threadIdx.x].start(product);
}
inline void begin_products() {}
inline void commit_products() { emulator::products[threadIdx.x].batches++; }
template <int PENDING> void await_products() { emulator::products[threadIdx.x].finish(PENDING); }
inline void pin(float&) {}
