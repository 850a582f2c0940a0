"""Did each arm get the trials that its probabilities promised? Valid under repeated looks and moving weights.

For any θ > 0, Π θ_a^(count_a)·exp(−(θ_a − 1)·expected_a) has a mean of at most 1 after every trial, where an
arm's expected count is the sum of its probabilities. So has its average over θ, which under Gamma priors has
a closed form; and it ever reaches 1/level with a chance of at most `level`.
"""

import math

import numpy as np

from manyarms.core.arrays import Floats

# Gamma shapes, for counts that are off by about 60%, 20%, 6%, 2% and 0.6%.
_SHAPES = np.array([[3.0], [30.0], [300.0], [3e3], [3e4]])


def sample_ratio_p(counts: Floats, expected: Floats) -> float:
    """A p-value that may be looked at after every trial."""
    from scipy.special import gammaln, logsumexp

    if (counts[expected <= 0] > 0).any():
        return 0.0
    counts, expected = counts[expected > 0], expected[expected > 0]
    if not len(counts):
        return 1.0
    logs = gammaln(_SHAPES + counts) - gammaln(_SHAPES) + expected
    logs -= _SHAPES * np.log1p(expected / _SHAPES) + counts * np.log(_SHAPES + expected)
    every_arm = logsumexp(logs.sum(axis=1)) - math.log(len(_SHAPES))
    one_arm = logsumexp(logs) - math.log(logs.size)
    return math.exp(-max(float(np.logaddexp(every_arm, one_arm)) - math.log(2), 0.0))
