"""`make bench`: the comparisons behind the headline figures, in one invocation."""

from benchmarks import depth_width, rivals, scaling, second_order, startup, time_to_error

for benchmark in (rivals, time_to_error, startup, scaling, depth_width):
    benchmark.main([])
second_order.one_step()
