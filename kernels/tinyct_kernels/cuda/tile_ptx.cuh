// The instructions that the tiled kernels need and CUDA C has no name for, one to a function.
#include "common.cuh"

typedef unsigned long long u64;

#ifdef EMULATED
#include "emulated_tile.h"
#else

// The block's shared memory. wgmma wants each tile at a multiple of 1,024 bytes.
DEVICE void* shared_memory() {
    extern __shared__ __align__(1024) char all_tiles[];
    return all_tiles;
}

DEVICE u32 shared_address(const void* p) { return __cvta_generic_to_shared(p); }

// 2 to the power x, within 2 units in the last place.
DEVICE float power_of_two(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// Two floats, rounded to bfloat16, in one word.
DEVICE u32 round_pair(float low, float high) {
    u32 pair;
    asm volatile("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

#if !PLAIN_COPIES
// Start a copy of 4 or 16 bytes from global to shared memory. Unless `exists`, read nothing and write zeros.
template <int BYTES>
DEVICE void copy_async(u32 to, const void* from, bool exists) {
    int read = exists ? BYTES : 0;
    if (BYTES == 4)
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(to), "l"(from), "r"(read));
    else
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(read));
}

// Close a batch of this thread's copies.
DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Wait for all but the last PENDING batches.
template <int PENDING>
DEVICE void await_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#if WGMMA
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");  // wgmma reads by another route
#endif
}
#endif

// A warp loads four 8 x 8 matrices. Lane l names row l % 8 of matrix l / 8, and receives of each
// matrix, or of its transpose, the pair at row l / 4, column l % 4 * 2.
template <bool TRANSPOSE>
DEVICE void load_matrices(u32 (&m)[4], u32 row) {
    if (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]) : "r"(row));
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]) : "r"(row));
}

// By one warp: d (16, 8) += a (16, 16) b (16, 8).
DEVICE void mma(float* d, const u32 (&a)[4], u32 b0, u32 b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
            "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

#if WGMMA
// wgmma names each of its 16, 32 or 64 sums. These spell out the names and the operands.
#define NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define NAMES_32 NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define NAMES_64 NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
                          ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define SUMS_4(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define SUMS_16(i) SUMS_4(i), SUMS_4(i + 4), SUMS_4(i + 8), SUMS_4(i + 12)
#define SUMS_32(i) SUMS_16(i), SUMS_16(i + 16)
#define SUMS_64(i) SUMS_32(i), SUMS_32(i + 32)
#define PRODUCT(n, sums) "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 {" NAMES_##sums "}, "

// By four warps, in the background: d (64, N) = a (64, 16) b (N, 16)ᵀ, plus d if `add`.
// a and b describe shared memory.
template <int N>
DEVICE void wgmma_shared(float* d, u64 a, u64 b, int add) {
#define ISSUE(n, sums, a_b, flag) \
    asm volatile("{.reg .pred p; setp.ne.b32 p, " flag ", 0;" PRODUCT(n, sums) a_b ", p, 1, 1, 0, 0;}" \
                 : SUMS_##sums(0) : "l"(a), "l"(b), "r"(add))
    if constexpr (N == 32) ISSUE(32, 16, "%16, %17", "%18");
    if constexpr (N == 64) ISSUE(64, 32, "%32, %33", "%34");
    if constexpr (N == 128) ISSUE(128, 64, "%64, %65", "%66");
#undef ISSUE
}

// Likewise d (64, N) += a (64, 16) b (16, N), with a in registers as for mma.
template <int N>
DEVICE void wgmma_registers(float* d, const u32 (&a)[4], u64 b) {
#define ISSUE(n, sums, a_b) \
    asm volatile(PRODUCT(n, sums) a_b ", 1, 1, 1, 1;" \
                 : SUMS_##sums(0) : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
    if constexpr (N == 32) ISSUE(32, 16, "{%16, %17, %18, %19}, %20");
    if constexpr (N == 64) ISSUE(64, 32, "{%32, %33, %34, %35}, %36");
    if constexpr (N == 128) ISSUE(128, 64, "{%64, %65, %66, %67}, %68");
#undef ISSUE
}

// Open a batch of products, close it, and wait for all but the last PENDING batches.
DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING>
DEVICE void await_products() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// The compiler doesn't know that sums change in the background. This keeps their uses on one side of it.
DEVICE void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
#endif

#endif

#if PLAIN_COPIES
// Before Ampere no copy runs in the background. It is done at once, so there is nothing to wait for.
template <int BYTES>
DEVICE void copy_async(u32 to, const void* from, bool exists) {
    char* place = (char*)shared_memory() + (to - shared_address(shared_memory()));
    if (BYTES == 4) *(u32*)place = exists ? *(const u32*)from : 0;
    else *(float4*)place = exists ? *(const float4*)from : float4{0, 0, 0, 0};
}
DEVICE void commit_copies() {}
template <int PENDING>
DEVICE void await_copies() {}
#endif
