"""Many contexts at once, in a form that a kernel can walk."""

import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from manyarms.core.arrays import Floats, Integers
from manyarms.core.errors import InputError, brief
from manyarms.core.jit import component
from manyarms.features.encoder import Encoder
from manyarms.features.raw import LARGEST_NUMBER

_NOTHING = np.zeros(0)


@component
class Rows(NamedTuple):
    """Encoded contexts laid end to end; or a matrix, if that has rows. With neither, contexts are empty."""

    starts: Integers
    pairs: Floats
    matrix: Floats
    features: Floats  # For each column of the matrix, like its origin.
    origins: Floats
    buffer: Floats

    def load(self, row: int) -> int:
        """Put a context at the start of `buffer`, and give its length."""
        if len(self.matrix):
            for column in range(len(self.features)):
                self.buffer[2 * column] = self.features[column]
                self.buffer[2 * column + 1] = self.matrix[row, column] - self.origins[column]
            return 2 * len(self.features)
        if len(self.starts) < 2:
            return 0
        pairs = self.pairs[self.starts[row] : self.starts[row + 1]]
        for place in range(len(pairs)):
            self.buffer[place] = pairs[place]
        return len(pairs)


NO_ROWS = Rows(np.zeros(1, dtype=np.int64), _NOTHING, np.zeros((0, 0)), _NOTHING, _NOTHING, _NOTHING)


def encode_rows(encoder: Encoder, contexts: Any, learn: bool) -> Rows:
    """From a matrix, a list of contexts, or a pandas, Polars or Arrow table. A bad row changes nothing."""
    before = encoder.saved() if learn else None
    try:
        return _encode_matrix(encoder, contexts, learn) or pair_rows(
            _encode_each(encoder, each_context(contexts), learn)
        )
    except BaseException:
        if learn:
            encoder.restore(before)
        raise


def each_context(contexts: Any) -> Iterator[Any]:
    if isinstance(contexts, list | tuple | np.ndarray):
        return iter(contexts)
    # Imported here because most programs never pass a table.
    import narwhals

    table = narwhals.from_native(contexts, eager_only=True, pass_through=True)
    if isinstance(table, narwhals.DataFrame):
        return table.iter_rows(named=True)
    if isinstance(contexts, str | bytes | Mapping) or not isinstance(contexts, Iterable):
        raise InputError(f"contexts should be a matrix, a list or a table, not {brief(contexts)}")
    return iter(contexts)


def _encode_matrix(encoder: Encoder, matrix: Any, learn: bool) -> Rows | None:
    if (
        not isinstance(matrix, np.ndarray)
        or matrix.dtype.kind not in "iuf"
        or matrix.ndim != 2
        or not matrix.size
    ):
        return None
    matrix = np.require(matrix, np.float64, ["C", "A", "W", "E"])
    # One pass that any NaN, infinity or huge number shows up in.
    with np.errstate(all="ignore"):
        if not np.vdot(matrix, matrix) < LARGEST_NUMBER**2:
            return None
    encoded = encoder.encode_matrix(matrix, learn)
    return encoded and Rows(NO_ROWS.starts, _NOTHING, *encoded, np.zeros(2 * len(encoded[1])))


def _encode_each(encoder: Encoder, contexts: Iterator[Any], learn: bool) -> Iterator[list[float]]:
    for row, context in enumerate(contexts):
        try:
            yield [] if context is None else encoder.encode(context, learn)
        except InputError as error:
            raise InputError(f"{error} (row {row})") from None


def pair_rows(encoded: Iterable[list[float]]) -> Rows:
    starts, pairs = array.array("q", [0]), array.array("d")
    for context in encoded:
        pairs.fromlist(context)
        starts.append(len(pairs))
    ends = np.array(starts, dtype=np.int64)
    buffer = np.zeros(np.diff(ends).max(initial=0))
    return NO_ROWS._replace(starts=ends, pairs=np.array(pairs, dtype=np.float64), buffer=buffer)
