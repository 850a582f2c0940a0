"""Dense linear algebra for kernels, in place. NumPy's would allocate."""

import math
from typing import Any

from numpy.typing import NDArray

from manyarms.core.arrays import Floats, Integers
from manyarms.core.jit import helper, outlined, unsigned, vectorised


@vectorised
def dot(left: Floats, right: Floats) -> float:
    """Over the length of `left`."""
    total = 0.0
    for place in range(len(left)):
        total += left[place] * right[place]
    return total


@vectorised
def gathered_dot(left: Floats, right: Floats, places: Integers) -> float:
    """With `right[places]`, over the length of `left`."""
    total = 0.0
    for place in range(len(left)):
        total += left[place] * right[unsigned(places[place])]
    return total


@vectorised
def add_multiple(target: NDArray[Any], factor: Any, source: NDArray[Any]) -> None:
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


@helper
def packed(row: int, column: int) -> int:
    """Where a symmetric matrix, stored as its lower triangle row by row, keeps an entry with row ≥ column."""
    return (row * (row + 1) >> 1) + column


@outlined
def multiply_packed(matrix: Floats, vector: Floats, size: int, out: Floats) -> None:
    for row in range(size):
        line = matrix[packed(row, 0) : packed(row + 1, 0)]
        out[row] = dot(line, vector)
        add_multiple(out[:row], vector[row], line)


@outlined
def invert_packed(matrix: Floats, size: int, square: Floats, other: Floats, out: Floats) -> None:
    """Invert a positive definite matrix. `square` and `other` are scratch, and `out` may be `matrix`."""
    for row in range(size):
        for column in range(row + 1):
            square[row, column] = matrix[packed(row, column)]
    cholesky(square, size)
    invert_lower(square, size, other)
    for row in range(size):
        for column in range(row + 1):
            square[column, row] = other[row, column]
    for row in range(size):
        for column in range(row + 1):
            out[packed(row, column)] = dot(square[row, row:size], square[column, row:size])
