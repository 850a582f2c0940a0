"""The beliefs behind `auto`: a prior pooled over the arms, and a narrowed posterior."""

import math
from typing import NamedTuple

from manyarms.core.arrays import Cell, cell
from manyarms.core.jit import component, outlined
from manyarms.models.means import Means
from manyarms.models.normal import Normals, new_normals

# Before any evidence, arms are taken to differ by 30% of their rate, with the weight of four arms.
_PRIOR_VARIATION = 0.09
_PRIOR_ARMS = 4.0
# An arm's own variance counts as much as the pooled one once it has this many events.
_OWN_DISPERSION_EVENTS = 2.0
_REFIT_GROWTH = 0.02
_NARROWEST_SPREAD = 1e-12

import os  # noqa: E402

N0 = float(os.environ.get("N0", 0.5))
N1 = float(os.environ.get("N1", 1))
NE = float(os.environ.get("NE", 1000))


@component
class PooledBeliefs(NamedTuple):
    means: Means
    normals: Normals
    mirrored: Cell
    rate: Cell
    strength: Cell
    dispersion: Cell
    narrowing: Cell
    fitted_width: Cell
    unfitted: Cell
    n0: float
    n1: float
    ne: float

    def learn(self, arm: int, reward: float, weight: float) -> None:
        self.means.learn(arm, reward, weight)
        self.unfitted[0] += weight

    def settle(self) -> None:
        first, end = self.means.settle()
        width = self.means.high[0] / 2 - self.means.low[0] / 2
        if self.unfitted[0] > _REFIT_GROWTH * self.means.all_trials[0] or width != self.fitted_width[0]:
            self.unfitted[0], self.fitted_width[0] = 0.0, width
            _refit(self)
            first, end = 0, len(self.means.trials)
        for arm in range(first, end):
            exposure, rate = self.evidence(arm)
            shape = self.strength[0] + exposure * rate
            mean = shape / (self.strength[0] / self.rate[0] + exposure)
            variation = (1.0 - mean) / shape
            root = mean ** (1.0 / 3.0)
            self.normals.centres[arm] = (1.0 - 2.0 * self.mirrored[0]) * root * (1.0 - variation / 9.0)
            self.normals.spreads[arm] = max(
                self.narrowing[0] * root * math.sqrt(variation) / 3.0, _NARROWEST_SPREAD
            )

    def evidence(self, arm: int) -> tuple[float, float]:
        trials, mean, variance = self.means.unit_moments(arm)
        own = trials * variance + _OWN_DISPERSION_EVENTS * self.dispersion[0]
        dispersion = own / (trials * mean * (1.0 - mean) + _OWN_DISPERSION_EVENTS)
        return trials / dispersion, 1.0 - mean if self.mirrored[0] else mean

    def sample(self, arm: int, key: int) -> float:
        return self.normals.sample(arm, key)

    def extent(self, arm: int) -> tuple[float, float, float]:
        return self.normals.extent(arm)

    def locate(self, x: float) -> tuple[float, float]:
        return self.normals.locate(x)

    def density(self, arm: int, term: float, point: tuple[float, float]) -> float:
        return self.normals.density(arm, term, point)


@outlined
def _refit(beliefs: PooledBeliefs) -> None:
    arms = len(beliefs.means.trials)
    seen, bound, total, count = 0.5, 0.5, 0.0, 0.0
    for arm in range(arms):
        trials, mean, variance = beliefs.means.unit_moments(arm)
        seen += trials * variance
        bound += trials * mean * (1.0 - mean)
        total += trials * mean
        count += trials
    beliefs.dispersion[0] = seen / bound
    beliefs.mirrored[0] = total > 0.5 * count
    tried, exposures, squares, events, second = 0.0, 0.0, 0.0, 0.0, 0.0
    for arm in range(arms):
        exposure, rate = beliefs.evidence(arm)
        tried += exposure > 0.0
        exposures += exposure
        squares += exposure * exposure
        events += exposure * rate
        second += exposure * rate * rate
    pooled = (events + 1.0) / (exposures + 2.0)
    variation = 0.0
    if tried > 1.0:
        excess = second - events * events / exposures - (tried - 1.0) * pooled * (1.0 - pooled)
        variation = max(0.0, excess / (max(exposures - squares / exposures, 1e-9) * pooled * pooled))
    others = max(tried - 1.0, 0.0)
    variation = (_PRIOR_ARMS * _PRIOR_VARIATION + others * variation) / (_PRIOR_ARMS + others)
    strength = max(1.0, (1.0 - pooled) / variation)
    weights, weighted = 1e-9, 1e-9 * pooled
    for arm in range(arms):
        exposure, rate = beliefs.evidence(arm)
        weight = exposure / (exposure + strength / pooled)
        weights += weight
        weighted += weight * rate
    beliefs.rate[0] = min((weighted * strength + pooled) / (weights * strength + 1.0), 0.9)
    beliefs.strength[0] = strength
    beliefs.narrowing[0] = beliefs.n0 + (beliefs.n1 - beliefs.n0) * events / (events + beliefs.ne)


def new_pooled_beliefs(means: Means) -> PooledBeliefs:
    return PooledBeliefs(
        means,
        new_normals(len(means.trials)),
        cell(),
        cell(0.5),
        cell(1),
        cell(1),
        cell(1),
        cell(),
        cell(),
        N0,
        N1,
        NE,
    )
