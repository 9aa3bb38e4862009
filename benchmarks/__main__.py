"""`make bench`: the main figures of docs/benchmarks.md, in one invocation."""

from benchmarks.measure import python

NAMES = (
    "depth_width startup finite_elements subdomains rivals scaling time_to_error second_order auto"
)

# Each has a process of its own, since a child's peak memory starts at its parent's size.
for name in NAMES.split():
    print(python("-m", f"benchmarks.{name}").output, flush=True)
