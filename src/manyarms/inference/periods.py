"""Adding many periods' totals at once, where the trials' probabilities are unknown."""

import numpy as np

from manyarms.core.arrays import Arms, Floats, Integers
from manyarms.inference.boundary import run
from manyarms.inference.pairs import Pairs


def add_periods(pairs: Pairs, periods: Integers, arms: Integers, totals: Floats) -> None:
    """`totals` is trials, Σy and Σy², with a column for each period and arm that met, in order of period."""
    starts = np.flatnonzero(np.diff(periods, prepend=-np.inf, append=np.inf))
    steps = int((np.diff(starts) ** 2).sum())
    run(_add, steps, pairs, starts, arms.astype(np.uint32), *(np.array(row, np.float64) for row in totals))


def _add(pairs: Pairs, starts: Integers, arms: Arms, trials: Floats, sums: Floats, squares: Floats) -> None:
    for period in range(len(starts) - 1):
        start, end = starts[period], starts[period + 1]
        pairs.add_period(arms[start:end], trials[start:end], sums[start:end], squares[start:end])
