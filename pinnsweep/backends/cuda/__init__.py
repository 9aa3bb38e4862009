"""The `fused` engine: the compiler's schedule as one CUDA kernel that takes many Adam steps.

NVRTC, which comes with torch, compiles it. A thread block keeps one run's weights, its gradient and
a tile of points in shared memory. A run with many points is cut into shards, a block each, by the
size of its work alone. Hooks run on the native engine. They take longer than the steps, so several
workers share a GPU. The tests run the same source on the CPU, with a coroutine for each thread.
"""
