/* gpuvet's own kernels, compiled for the host. A block's threads run one after another. */

static _Thread_local unsigned thread, threads, block, blocks, multiprocessor;

#define KERNEL static
#define THREAD thread
#define THREADS threads
#define BLOCK block
#define BLOCKS blocks
#define MULTIPROCESSOR multiprocessor
#include "../../../kernels/kernels.c"

/* `kernel` is its place in KERNELS, in kernels.rs. Pointers in `arguments` are the host's. */
void run_block(u32 kernel, const u64 *arguments, u32 place, u32 of, u32 size, u32 on) {
    block = place;
    blocks = of;
    threads = size;
    multiprocessor = on;
    for (thread = 0; thread < threads; thread++) {
        switch (kernel) {
        case 0: fill((u64 *)arguments[0], arguments[1], arguments[2]); break;
        case 1: verify((u64 *)arguments[0], arguments[1], arguments[2], (u64 *)arguments[3]); break;
        case 2: compute((u64 *)arguments[0], (u64 *)arguments[1], arguments[2]); break;
        }
    }
}
