"""A run's evidence for a verdict: each trial, with the probabilities that it was drawn with."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manyarms.core.arrays import Floats, Integers
from manyarms.inference.ledger import Ledger
from manyarms.inference.summary import summarise
from manyarms.inference.verdict import Rules
from manyarms.live.plan import Plan
from manyarms.store import trials
from manyarms.store.contract import Connection

_CELLS = 2_000_000


def read_ledger(plan: Plan, stored: bytes) -> Ledger:
    return Ledger.from_bytes(stored) if stored else Ledger(1, 1 + len(plan.measures))


def vectors(connection: Connection, splits: Integers, arms: int) -> Iterator[tuple[slice, Floats, Integers]]:
    """For each stretch of these trials: its distinct vectors of probabilities, and which is each trial's."""
    size = max(_CELLS // arms, 1)
    for start in range(0, len(splits), size):
        part = slice(start, start + size)
        numbers, rows = np.unique(splits[part], return_inverse=True)
        distinct = np.zeros((len(numbers), arms))
        for number, (eligible, probabilities) in trials.read_splits(connection, numbers.tolist()).items():
            distinct[np.searchsorted(numbers, number), eligible] = probabilities
        yield part, distinct, rows


def verdict(plan: Plan, ledger: Ledger, days: float) -> dict[str, Any]:
    """`analyze`'s dictionary. Only the arms in play can win, or need be beaten."""
    ledger.grow(len(plan.roster))
    names = [arm.name for arm in plan.roster]
    return summarise(ledger, names, list(plan.measures.values()), Rules(active=plan.active), days=days)
