"""The `native` engine, which runs the compiler's schedules as machine code on the CPU.

A step of a small network is a few million operations, so eager PyTorch spends nearly all its time
on dispatch. Compiling each shape loses too, as a sweep meets a new one every few runs. So kernels
are LLVM code that takes its sizes as arguments, and a small interpreter calls them.

`assembly` turns a schedule into a program, whose buffers reuse what is still in cache. The Numba
`core` takes one block of points through all of it before the next, so memory is flat in their
number. Points are the contiguous axis, so widths such as 14 or 45 waste no lanes. They are cut into
shards by the size of the work alone, and shards are summed in order, so threads change no bit.

Vector widths and tile sizes come from the processor. AVX2 and AVX-512 have been timed, and the
layout for NEON is tested only for its results.
"""
