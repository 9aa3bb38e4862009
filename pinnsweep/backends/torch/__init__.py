"""The `torch` engine: autograd for any module, and stacks of runs for traced ones."""
