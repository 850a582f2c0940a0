"""Contexts and arms as hashes, which needs no table of what has been seen."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from manyarms.core.arrays import Derived, DerivedIntegers, Floats
from manyarms.core.jit import component
from manyarms.core.names import Arm
from manyarms.features.raw import LARGEST_NUMBER, flatten

_MOST_REMEMBERED = 200_000
_LONGEST_REMEMBERED = 200


def _digest(*parts: str) -> float:
    """A positive whole number that a float holds exactly, the same in every process and release."""
    text = "\0".join(parts).encode(errors="replace")
    return float(int.from_bytes(hashlib.blake2b(text, digest_size=6).digest()) + 1)


class HashEncoder:
    """A category's hash is positive and a number's is negative. Digests are remembered only for speed."""

    def __init__(self) -> None:
        self.width = 0
        self._forget()

    def encode(self, context: Any, learn: bool) -> list[float]:
        if learn and not self.width:
            self.width = int(bool(self._encode_slowly(context)))
        pairs: list[float] = []
        if type(context) is dict:
            levels, numbers = self._levels, self._numbers
            try:
                for key, value in context.items():
                    kind = type(value)
                    if kind is str:
                        pairs += levels[key][value]
                    elif (kind is float or kind is int or kind is np.float64) and abs(value) < LARGEST_NUMBER:
                        pairs += (numbers[key], value)
                    else:
                        pairs += self._encode_slowly({key: value})
            except KeyError:
                return self._encode_slowly(context)
            return pairs
        return self._encode_slowly(context)

    def encode_matrix(self, matrix: Floats, learn: bool) -> tuple[Floats, Floats, Floats] | None:
        return matrix, np.array(self.encode(matrix[0], learn)[::2]), np.zeros(matrix.shape[1])

    def encode_arms(self, arms: Iterable[tuple[Arm, Any, float]]) -> "HashedArms":
        """From each arm's name, features and payout."""
        pairs: list[float] = []
        starts, payouts, identities, encode = [0], [], self._identities, self.encode
        for name, features, payout in arms:
            if name not in identities:
                self._count(name)
                identities[name] = (_digest("", str(name)), 1.0)
            pairs += identities[name]
            if features:
                pairs += encode(features, False)
            starts.append(len(pairs))
            payouts.append(payout)
        return HashedArms(
            np.array(starts), np.fromiter(pairs, np.float64, len(pairs)), np.array(payouts, np.float64)
        )

    def saved(self) -> Any:
        return self.width

    def restore(self, saved: Any) -> None:
        self.width = int(bool(saved))

    def _encode_slowly(self, context: Any) -> list[float]:
        pairs: list[float] = []
        for key, value in flatten(context):
            if not isinstance(value, str):
                if key not in self._numbers:
                    self._count(key)
                    self._numbers[key] = -_digest(key)
                pairs += (self._numbers[key], value)
            elif pair := self._levels.get(key, {}).get(value):
                pairs += pair
            else:
                self._count(key + value)
                pairs += self._levels.setdefault(key, {}).setdefault(value, (_digest(key, value), 1.0))
        return pairs

    def _count(self, text: Arm) -> None:
        self._remembered += 1 + len(str(text)) // _LONGEST_REMEMBERED
        if self._remembered > _MOST_REMEMBERED:
            self._forget()

    def _forget(self) -> None:
        self._levels: dict[str, dict[str, tuple[float, float]]] = {}
        self._numbers: dict[str, float] = {}
        self._identities: dict[Arm, tuple[float, float]] = {}
        self._remembered = 0


@component
class HashedArms(NamedTuple):
    """Each arm's encoded name and then its features, laid end to end."""

    starts: DerivedIntegers
    pairs: Derived
    payouts: Derived
