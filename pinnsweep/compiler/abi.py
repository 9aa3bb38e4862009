"""The tables that Python fills in and compiled code reads. Addresses and steps are in bytes."""

import numpy as np

# What an operand's offset counts from. The last two move on with each block of points.
BASE_NAMES = ("scratch", "weights", "tensors", "constants", "gradient", "points", "terms")
SCRATCH, WEIGHTS, TENSORS, CONSTANTS, GRADIENT, POINTS, TERMS = range(len(BASE_NAMES))
BASES_BYTES = 64  # the table of those addresses opens each thread's scratch memory

# KERNEL    call an elementwise kernel on the operands
# MULTIPLY  operand 0 = the [rows, inner] matrix in operand 2 times operand 1; MULTIPLY_ADD adds
# OUTER     add to the matrix in operand 2 the dot products of the rows of operands 0 and 1
# CLEAR     fill operand 0 with zeros
# EXPORT    copy operand 0, [weights, points], to the Jacobian's rows for term number `inner`
OP_NAMES = ("kernel", "multiply", "multiply_add", "outer", "clear", "export")
KERNEL, MULTIPLY, MULTIPLY_ADD, OUTER, CLEAR, EXPORT = range(len(OP_NAMES))


def record(integers: str, reals: str = "") -> np.dtype:
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in reals.split()]
    return np.dtype(fields, align=True)


# `step` leads to the next vector of points or, in a matrix, to the next column.
OPERAND = record("base offset row_step step")
INSTRUCTION = record("op rows inner columns kernel operands")
# One group of terms: its program, and its points as [draw, vector, coordinate or column, lane].
# `terms` is [vector, term, lane]: the shares that are read, or the values that are written.
GROUP = record(
    "program length constants block count vectors points point_step terms term_step first_residual"
)
# Each shard has a gradient of its own, `size` long, whose last entry is the loss.
JOB = record(
    "groups group_count shards draw weights tensors gradients gradient_step size jacobian residuals"
)
ADAM = record(
    "mean square decayed done count rates draws losses decoupled",
    "beta1 beta2 eps clip weight_decay",
)
