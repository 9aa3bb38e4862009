"""The `fused` engine: the compiler's schedule as one CUDA kernel that takes many Adam steps."""
