"""Dense linear algebra for kernels, in place. NumPy's would allocate."""

import math

from manyarms.core.arrays import Floats
from manyarms.core.jit import outlined, vectorised


@vectorised
def dot(left: Floats, right: Floats) -> float:
    """Over the length of `left`."""
    total = 0.0
    for place in range(len(left)):
        total += left[place] * right[place]
    return total


@vectorised
def add_multiple(target: Floats, factor: float, source: Floats) -> None:
    """Over the length of `target`."""
    for place in range(len(target)):
        target[place] += factor * source[place]


@outlined
def cholesky(matrix: Floats, size: int) -> None:
    """Replace the lower triangle of a positive definite matrix with L, where L·Lᵀ is that matrix."""
    for row in range(size):
        for column in range(row):
            rest = matrix[row, column] - dot(matrix[row, :column], matrix[column])
            matrix[row, column] = rest / matrix[column, column]
        # Rounding can take a nearly singular pivot below zero.
        pivot = matrix[row, row] - dot(matrix[row, :row], matrix[row])
        matrix[row, row] = math.sqrt(max(pivot, 1e-13 * matrix[row, row]))


@outlined
def invert_lower(lower: Floats, size: int, out: Floats) -> None:
    """Put the inverse of a lower triangle in the lower triangle of `out`."""
    for row in range(size):
        for column in range(row):
            out[row, column] = 0.0
        out[row, row] = 1.0 / lower[row, row]
        for earlier in range(row):
            add_multiple(out[row, : earlier + 1], -lower[row, earlier] * out[row, row], out[earlier])
