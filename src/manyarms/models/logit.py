"""Between rewards and log-odds, for the logistic models. A reward is read as a share of the range seen."""

import math
from typing import NamedTuple

from manyarms.core.arrays import Cell, cell
from manyarms.core.jit import component, helper
from manyarms.models.evidence import Evidence, new_evidence
from manyarms.models.means import new_means

_LEAST_CURVATURE = 1e-6


@helper
def logistic(log_odds: float) -> float:
    return 1.0 / (1.0 + math.exp(min(-log_odds, 500.0)))


@component
class Logit(NamedTuple):
    evidence: Evidence  # Of all arms as one.
    offset: Cell  # Added to all log-odds, so that a model's weights outlast a widening of the range.

    def note(self, reward: float, weight: float) -> float:
        """Count a reward, and give it as a share."""
        means = self.evidence.means
        before, low, high, half_range = self.rate(), means.low[0], means.high[0], means.half_range()
        if half_range > 0.0 and not low <= reward <= high:
            means.learn(0, reward, 0.0)
            self.offset[0] += math.log(self.rate() / before * (1.0 - before) / (1.0 - self.rate()))
        means.learn(0, reward, weight)
        means.settle()
        self.evidence.fit()
        return self.share(reward)

    def rate(self) -> float:
        trials, mean, _ = self.evidence.means.unit_moments(0)
        return (trials * mean + 0.5) / (trials + 1.0)

    def share(self, reward: float) -> float:
        low, width = self.evidence.means.bounds()
        return float(min(max((reward * self.evidence.means.scale[0] - low) / width, 0.0), 1.0))

    def worth(self) -> float:
        """How many 0/1 trials one reward is worth."""
        return float(1.0 / self.evidence.dispersion[0])

    def fit_trial(self, log_odds: float, variance: float, share: float, weight: float) -> tuple[float, float]:
        """The normal observation that stands for a trial, as precision and target (Laplace's method)."""
        weight *= self.worth()
        mode = log_odds
        for _ in range(4):
            rate = logistic(mode + self.offset[0])
            slope = weight * (share - rate) * variance - (mode - log_odds)
            mode += min(max(slope / (1.0 + weight * rate * (1.0 - rate) * variance), -2.0), 2.0)
        rate = logistic(mode + self.offset[0])
        curvature = max(rate * (1.0 - rate), _LEAST_CURVATURE)
        return weight * curvature, mode + (share - rate) / curvature

    def reward(self, log_odds: float, variance: float) -> tuple[float, float]:
        """A prediction and its spread, in scaled reward units."""
        low, width = self.evidence.means.bounds()
        rate = logistic((log_odds + self.offset[0]) / math.sqrt(1.0 + math.pi / 8.0 * variance))
        return low + width * rate, width * rate * (1.0 - rate) * math.sqrt(variance / (1.0 + 0.25 * variance))

    def unit(self) -> float:
        return float(1.0 / self.evidence.means.scale[0])


def new_logit(half_life: float | None) -> Logit:
    return Logit(new_evidence(new_means(1, half_life)), cell())
