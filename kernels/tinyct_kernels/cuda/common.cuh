// What every kernel shares. There are no system headers: NVRTC has none. The tests run these same files
// on the CPU, where EMULATED is defined and tests/cuda/emulator.h stands in for the hardware.

typedef long long i64;  // a Python int arrives as this, and a Python float as a double
typedef unsigned int u32;

// KERNEL(most threads in a block) name(arguments) { ... }
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define INF __uint_as_float(0x7F800000u)

#ifndef EMULATED
// SHARED(float, tile, [8][32]) is an array that the block shares. DYNAMIC_SHARED(float, tile) points to
// the bytes that the launch asked for with `shared=`.
#define SHARED(type, name, shape) __shared__ __align__(16) type name shape
#define DYNAMIC_SHARED(type, name)                               \
    extern __shared__ __align__(128) unsigned char all_shared[]; \
    type* name = (type*)all_shared
#endif

constexpr u32 ALL_LANES = 0xFFFFFFFFu;

// The upper half of a float. It is only stored: arithmetic converts it.
struct bf16 {
    unsigned short bits;
    bf16() = default;
    DEVICE explicit bf16(float x) {  // to the nearest, and a tie to the even
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
#else
        u32 wide = __float_as_uint(x);
        bits = x != x ? 0x7FFF : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
#endif
    }
    DEVICE operator float() const { return __uint_as_float((u32)bits << 16); }
};

// The n-th child of a random key, as in tinyct/autograd/noise.py.
DEVICE u32 fold(u32 key, u32 n) {
    u32 h = key + (n + 1) * 0x9E3779B9u;
    h = (h ^ h >> 16) * 0x7FEB352Du;
    h = (h ^ h >> 15) * 0x846CA68Bu;
    return h ^ h >> 16;
}

// A kernel's arguments for dropout: a key for each token, null for no dropout. An element whose own key is
// below `threshold` becomes 0, and the others are multiplied by `boost`.
#define DROPOUT const u32 *keys, i64 site, i64 threshold, double boost

// Every lane gets the result, and the order of the additions is fixed.
DEVICE float warp_sum(float x) {
    UNROLL for (int step = 16; step; step /= 2) x += __shfl_xor_sync(ALL_LANES, x, step);
    return x;
}

DEVICE float warp_max(float x) {
    UNROLL for (int step = 16; step; step /= 2) x = fmaxf(x, __shfl_xor_sync(ALL_LANES, x, step));
    return x;
}
