// Runs a CUDA kernel's source on the CPU. Each thread of a block is a coroutine, which runs from
// one barrier to the next before another starts. A missing barrier makes their order matter.
#include <math.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads)

static struct { unsigned x; } threadIdx, blockIdx;
static ucontext_t scheduler, contexts[1024];
static int min(int a, int b) { return a < b ? a : b; }
static void __syncthreads() { swapcontext(&contexts[threadIdx.x], &scheduler); }

#include "kernel.cu"

real s[1 << 17];
static char stacks[THREADS][1 << 17];
static void (*kernel)(Job, int, int);
static Job arguments;
static int numbers[2], ended;

static void thread() {
  kernel(arguments, numbers[0], numbers[1]);
  ended++;
}

// Returns 1 if only some threads reached a barrier, and 2 if one wrote past its shared memory.
extern "C" int emulate(void *entry, int blocks, size_t shared, Job *job, int a, int b, int backwards) {
  kernel = (void (*)(Job, int, int))entry, arguments = *job, numbers[0] = a, numbers[1] = b;
  for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
    memset(s, 0xff, sizeof s);  // NaN
    for (int t = 0; t < THREADS; t++) {
      getcontext(&contexts[t]);
      contexts[t].uc_stack.ss_sp = stacks[t];
      contexts[t].uc_stack.ss_size = sizeof stacks[t];
      contexts[t].uc_link = &scheduler;
      makecontext(&contexts[t], thread, 0);
    }
    for (ended = 0; !ended;)
      for (int t = 0; t < THREADS; t++) {
        threadIdx.x = backwards ? THREADS - 1 - t : t;
        swapcontext(&scheduler, &contexts[threadIdx.x]);
      }
    if (ended != THREADS) return 1;
    for (size_t i = shared; i < sizeof s; i++)
      if (((unsigned char *)s)[i] != 0xff) return 2;
  }
  return 0;
}
