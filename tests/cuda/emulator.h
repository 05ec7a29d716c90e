// Enough of CUDA to run a kernel's own source on the CPU. Each thread of a block is a fibre that runs until
// it must wait for others. A warp goes as far as it can before the next one starts, so that a missing
// barrier shows as a read of something not yet written, or already overwritten.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define EMULATED
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define SHARED(type, name, shape) \
    static char name##_site;      \
    auto& name = *(type(*) shape)emulator::shared(&name##_site, sizeof(type shape))
#define DYNAMIC_SHARED(type, name) type* name = (type*)emulator::shared(nullptr, emulator::dynamic_bytes)

struct dim3 { unsigned x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;
struct bf16;

namespace emulator {

enum State { UNBORN, READY, AT_WARP, AT_BLOCK, DONE };
struct Fibre {
    State state;
    int line, turn;  // where it waits, and how many exchanges it has made
    void* place[5];
    alignas(16) char post[2][256];
};
const int STACK = 1 << 17;
static Fibre fibres[1024], scheduler;
static char* stacks;
static void (*body)();
static void** arguments;
static size_t dynamic_bytes;
static struct { void *site, *memory; } arrays[64];
static int array_count;

// Unlike swapcontext, this makes no system call.
#define SWITCH __attribute__((noinline, no_sanitize_address)) static void
SWITCH jump(Fibre& to) { __builtin_longjmp(to.place, 1); }
SWITCH pass(Fibre& from, Fibre& to, ucontext_t* birth = nullptr) {
    if (__builtin_setjmp(from.place)) return;
    if (birth) setcontext(birth);
    jump(to);
}

static void wait(State state, int line) {
    Fibre& me = fibres[threadIdx.x];
    me.state = state, me.line = line;
    pass(me, scheduler);
}

static void live() {
    for (;;) body(), wait(DONE, 0);
}

static void resume(unsigned thread) {
    threadIdx = {thread, 0, 0};
    if (fibres[thread].state != UNBORN) return pass(scheduler, fibres[thread]);
    static ucontext_t birth;
    getcontext(&birth);
    birth.uc_stack.ss_sp = stacks + (size_t)thread * STACK, birth.uc_stack.ss_size = STACK;
    makecontext(&birth, live, 0);
    pass(scheduler, fibres[thread], &birth);
}

// Shared memory starts as NaN in every block, and has its exact size for AddressSanitizer.
static void* shared(void* site, size_t bytes) {
    for (int i = 0; i < array_count; i++)
        if (arrays[i].site == site) return arrays[i].memory;
    arrays[array_count] = {site, memset(malloc(bytes), 0xFF, bytes)};
    return arrays[array_count++].memory;
}

// What the threads of a group posted, by lane or thread. It lasts until the reader's next exchange.
template <class V> struct Posts {
    int first, side;
    const V& operator[](int i) const { return *(const V*)fibres[first + i].post[side]; }
};

template <class V> Posts<V> exchange(const V& mine, State group, int line) {
    static_assert(sizeof(V) <= sizeof(Fibre::post[0]));
    int side = fibres[threadIdx.x].turn++ % 2;  // a fast lane posts again while a slow one still reads
    memcpy(fibres[threadIdx.x].post[side], &mine, sizeof(V));
    wait(group, line);
    return {group == AT_WARP ? (int)threadIdx.x / 32 * 32 : 0, side};
}

// Every lane of the warp posts a value, and then sees them all.
template <class V> Posts<V> warp_exchange(const V& mine, int line = __builtin_LINE()) {
    return exchange(mine, AT_WARP, line);
}

// The same for the block. The values are copied out, since a warp may go on to exchanges of its own.
template <class V> const V* block_exchange(const V& mine, int line = __builtin_LINE()) {
    static V all[1024];
    wait(AT_BLOCK, line);
    all[threadIdx.x] = mine;
    wait(AT_BLOCK, line);
    return all;
}

// The i-th of n things: forward, backward, or from the middle round.
static unsigned nth(unsigned i, unsigned n, int order) {
    return order == 0 ? i : order == 1 ? n - 1 - i : (i + n / 2) % n;
}

// Wake these threads if they all wait in the same way on the same line.
static bool release(unsigned first, unsigned count, State state) {
    for (unsigned t = first; t < first + count; t++)
        if (fibres[t].state != state || fibres[t].line != fibres[first].line) return false;
    for (unsigned t = first; t < first + count; t++) fibres[t].state = READY;
    return true;
}

// 0, or the line of a barrier that some threads wait at and others never reach.
static int run_block(int order) {
    unsigned warps = blockDim.x / 32;
    for (unsigned t = 0; t < blockDim.x; t++) fibres[t].turn = 0;
    do
        for (unsigned w = 0; w < warps; w++) {
            unsigned first = 32 * nth(w, warps, order);
            do
                for (unsigned lane = 0; lane < 32; lane++) resume(first + nth(lane, 32, order));
            while (release(first, 32, AT_WARP));
        }
    while (release(0, blockDim.x, AT_BLOCK));
    while (array_count) free(arrays[--array_count].memory);
    int line = 0;
    for (unsigned t = 0; t < blockDim.x; t++)
        if (fibres[t].state != DONE) line = fibres[t].line, fibres[t].state = UNBORN;
    return line;
}

static int run_grid(void (*kernel)(), void** given, const unsigned* sizes, int order) {
    if (!stacks) stacks = (char*)malloc(1024ul * STACK);
    body = kernel, arguments = given;
    gridDim = {sizes[0], sizes[1], sizes[2]}, blockDim = {sizes[3], 1, 1}, dynamic_bytes = sizes[4];
    for (unsigned i = 0, count = gridDim.x * gridDim.y * gridDim.z; i < count; i++) {
        unsigned b = nth(i, count, order);
        blockIdx = {b % gridDim.x, b / gridDim.x % gridDim.y, b / gridDim.x / gridDim.y};
        if (int line = run_block(order)) return line;
    }
    return 0;
}

template <class... A> void call(void (*kernel)(A...)) {
    struct Call { Call(void (*kernel)(A...), A... values) { kernel(values...); } };
    void** next = arguments;
    Call{kernel, *(A*)*next++...};  // braces evaluate from left to right
}

// The compiler spells out the argument types, for emulator.py to check.
template <class F> const char* signature(F*) { return __PRETTY_FUNCTION__; }

}  // namespace emulator

#define EXPORT(kernel)                                                                     \
    extern "C" const char* signature_##kernel() { return emulator::signature(kernel); }    \
    extern "C" int launch_##kernel(void** given, const unsigned* sizes, int order) {       \
        return emulator::run_grid([] { emulator::call(kernel); }, given, sizes, order);    \
    }

// Warp functions take all 32 lanes, whatever the mask.
#define LINE int line = __builtin_LINE()
inline void __syncthreads(LINE) { emulator::wait(emulator::AT_BLOCK, line); }
inline void __syncwarp(unsigned = 0, LINE) { emulator::wait(emulator::AT_WARP, line); }
template <class V> V __shfl_sync(unsigned, V x, int lane, int width = 32, LINE) {
    return emulator::warp_exchange(x, line)[threadIdx.x % 32 / width * width + lane % width];
}
template <class V> V __shfl_xor_sync(unsigned, V x, int step, LINE) {
    return emulator::warp_exchange(x, line)[threadIdx.x % 32 ^ step];
}
inline unsigned __ballot_sync(unsigned, bool vote, LINE) {
    auto votes = emulator::warp_exchange(vote, line);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++) bits |= (unsigned)votes[lane] << lane;
    return bits;
}
inline bool __any_sync(unsigned mask, bool vote, LINE) { return __ballot_sync(mask, vote, line); }
inline bool __all_sync(unsigned mask, bool vote, LINE) { return !__ballot_sync(mask, !vote, line); }
inline bool __syncthreads_or(bool vote, LINE) {
    return memchr(emulator::block_exchange(vote, line), 1, blockDim.x);
}
#undef LINE

inline float __uint_as_float(unsigned bits) { float x; return memcpy(&x, &bits, 4), x; }
inline unsigned __float_as_uint(float x) { unsigned bits; return memcpy(&bits, &x, 4), bits; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __fdividef(float a, float b) { return a / b; }
template <class V> V min(V a, V b) { return a < b ? a : b; }
template <class V> V max(V a, V b) { return a > b ? a : b; }
template <class V> V __ldg(const V* address) { return *address; }
#define __expf expf
#define __logf logf
#define __log2f log2f
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
