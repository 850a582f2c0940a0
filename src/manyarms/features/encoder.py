"""What turns contexts into the numbers that a policy takes."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from manyarms.core.arrays import Floats
from manyarms.features.raw import LARGEST_NUMBER

Pair = tuple[float, float]


class Encoder(Protocol):
    """An encoded context is a flat list of pairs: a feature's number, then its value."""

    @property
    def width(self) -> int:
        """The columns in use, which a policy needs room for. Hashes all fit in one, once any is learned."""

    def encode(self, context: Any, learn: bool) -> list[float]:
        """With `learn`, new keys and levels are taken in. Without, they are ignored and nothing changes."""

    def encode_matrix(self, matrix: Floats, learn: bool) -> tuple[Floats, Floats, Floats] | None:
        """For finite vectors at once: a matrix, its columns' feature numbers, and what to subtract from each.

        None if they have to be encoded one by one.
        """

    def saved(self) -> Any:
        """Its state, as JSON data."""

    def restore(self, saved: Any) -> None: ...


def known_pairs(
    items: Iterable[tuple[Any, Any]], levels: Mapping[str, Mapping[str, Pair]], numbers: Mapping[str, Pair]
) -> tuple[list[float] | None, int]:
    """The usual case, quickly: plain values that have been seen before. Also counts the numbers among them.

    `levels` holds each level's pair, and `numbers` each number's feature and origin. The pairs are None
    if any value needs more thought.
    """
    pairs: list[float] = []
    count = 0
    try:
        for key, value in items:
            kind = type(value)
            if kind is str:
                pairs += levels[key][value]
            elif (kind is float or kind is int or kind is np.float64) and abs(value) < LARGEST_NUMBER:
                feature, origin = numbers[key]
                pairs += (feature, value - origin)
                count += 1
            elif kind is bool:
                pairs += levels[key]["true" if value else "false"]
            elif value is not None:
                return None, 0
    except KeyError:
        return None, 0
    return pairs, count
