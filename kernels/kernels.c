/* The kernels of `gpuvet test`. After a change, run `make ptx`.
 *
 * clang compiles this file for the GPU, and the simulated CUDA library compiles it for the host. */

typedef unsigned int u32;
typedef unsigned long long u64;

#ifdef __CUDA_ARCH__
#define KERNEL extern "C" __attribute__((global))
#define THREAD ((u32)__nvvm_read_ptx_sreg_tid_x())
#define THREADS ((u32)__nvvm_read_ptx_sreg_ntid_x())
#define BLOCK ((u32)__nvvm_read_ptx_sreg_ctaid_x())
#define BLOCKS ((u32)__nvvm_read_ptx_sreg_nctaid_x())
#define MULTIPROCESSOR ((u32)__nvvm_read_ptx_sreg_smid())
#endif

#define PLACE ((u64)BLOCK * THREADS + THREAD)
#define PLACES ((u64)BLOCKS * THREADS)

/* The factor is odd, so no two words are alike, and a write that lands at another address shows. */
#define PATTERN(index, mask) (((index) + 1) * 0x9E3779B97F4A7C15ull ^ (mask))

KERNEL void fill(u64 *words, u64 count, u64 mask) {
    for (u64 index = PLACE; index < count; index += PLACES) {
        words[index] = PATTERN(index, mask);
    }
}

/* Each thread gives the index of the first wrong word that it met, or `count` if it met none. */
KERNEL void verify(const u64 *words, u64 count, u64 mask, u64 *first_wrong) {
    u64 index = PLACE;
    while (index < count && words[index] == PATTERN(index, mask)) {
        index += PLACES;
    }
    first_wrong[PLACE] = index < count ? index : count;
}

/* Integer, single and double precision arithmetic. Every product and sum fits its mantissa, so the
 * answer does not depend on rounding. It is the same in every block: see `answer` in exercises.rs. */
KERNEL void compute(u64 *answers, u64 *multiprocessors, u64 rounds) {
    u64 value = THREAD;
    for (u64 round = 0; round < rounds; round++) {
        value = value * 6364136223846793005ull + 1442695040888963407ull;
        u32 high = value >> 40, middle = value >> 16 & 0xFFFFFF;
        float narrow = (float)(high >> 13) * (float)(middle >> 13) + (float)(high & 0x7FF);
        double wide = (double)high * (double)middle + (double)narrow;
        value ^= (u64)wide;
    }
    answers[PLACE] = value;
    if (THREAD == 0) {
        multiprocessors[BLOCK] = MULTIPROCESSOR;
    }
}
