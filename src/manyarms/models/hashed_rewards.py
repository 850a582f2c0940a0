"""A logistic model over hashed features, with an independent normal belief about each weight.

A trial touches the weights of the context's features, the arm's, and every pair of one from each. This is
the form of AdPredictor (Graepel and others 2010), and its cost does not depend on how many weights there are.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from manyarms.core.arrays import CLOCK, DERIVED, SCRATCH, Arms, Cell, Floats, cell
from manyarms.core.jit import component, helper, outlined, unsigned
from manyarms.core.random import branch
from manyarms.features.hashing import HashedArms
from manyarms.models.logit import Logit, new_logit

_WORD = 2**64 - 1
_NUMBER_SLOTS = 4096
_MOST_DEVIATIONS = 4.0
_SWEEPS_PER_HALF_LIFE = 4.0
_LEAST_VARIANCE_LEFT = 1e-7
_CONSTANT = 1.0  # The hash of the feature that every context has, and the stand-in for "any arm".


@component
class Standardiser(NamedTuple):
    """A running count, mean and variance for each number, by its hash."""

    moments: Floats

    def observe(self, pairs: Floats) -> None:
        for place in range(0, len(pairs), 2):
            if pairs[place] < 0.0:
                moments = self.moments[unsigned(-pairs[place]) % unsigned(_NUMBER_SLOTS)]
                count, error = moments[0] + 1.0, pairs[place + 1] - moments[1]
                if count > 20.0 and moments[2] > 0.0:
                    reach = 10.0 * math.sqrt(moments[2])
                    error = min(max(error, -reach), reach)
                moments[0], moments[1] = count, moments[1] + error / count
                moments[2] += (error * error * (1.0 - 1.0 / count) - moments[2]) / count

    def value(self, feature: float, value: float) -> float:
        if feature > 0.0:
            return value
        moments = self.moments[unsigned(-feature) % unsigned(_NUMBER_SLOTS)]
        deviations = (value - moments[1]) / math.sqrt(moments[2]) if moments[2] > 0.0 else 0.0
        return float(min(max(deviations, -_MOST_DEVIATIONS), _MOST_DEVIATIONS))


@component
class HashedRewards(NamedTuple):
    logit: Logit
    numbers: Standardiser
    table: NDArray[np.float32]  # Per slot: a mean, and the precision gained over the prior's 1.
    unforgotten: Annotated[Cell, CLOCK]
    arms: HashedArms
    keys: Annotated[
        NDArray[np.uint64], DERIVED, SCRATCH
    ]  # Of the loaded context, like its values and priors.
    values: Annotated[Floats, DERIVED, SCRATCH]
    half_life: float

    def load(self, context: Floats) -> int:
        count = min(len(context) // 2 + 1, len(self.keys))
        for entry in range(1, count):
            feature, value = context[2 * entry - 2], context[2 * entry - 1]
            self.keys[entry] = branch(unsigned(abs(feature)), 0)
            self.values[entry] = self.numbers.value(feature, value)
        return count

    def predict(self, context: Floats, eligible: Arms, means: Floats, spreads: Floats) -> None:
        count = self.load(context)
        # Doubt about what all arms share is no reason to prefer one.
        shared, _ = _sum_with(self, count, _CONSTANT, 1.0)
        for place in range(len(eligible)):
            log_odds, variance = _sum_for_arm(self, count, eligible[place])
            means[place], spreads[place] = self.logit.reward(shared + log_odds, variance)

    def tried(self, arm: int) -> bool:
        """An arm with features is known by them, even if it has never been shown."""
        start = self.arms.starts[arm]
        slot = _slot(self, self.keys[0], _arm_key(self.arms.pairs[start]))
        return bool(self.arms.starts[arm + 1] > start + 2 or self.table[slot, 1] != 0.0)

    def unit(self) -> float:
        return self.logit.unit()

    def learn(self, context: Floats, arm: int, reward: float, weight: float) -> None:
        share = self.logit.note(reward, weight)
        self.numbers.observe(context)
        self.numbers.observe(self.arms.pairs[self.arms.starts[arm] : self.arms.starts[arm + 1]])
        count = self.load(context)
        shared, shared_variance = _sum_with(self, count, _CONSTANT, 1.0)
        own, variance = _sum_for_arm(self, count, arm)
        precision, target = self.logit.fit_trial(shared + own, shared_variance + variance, share, weight)
        gain = precision / (1.0 + precision * (shared_variance + variance))
        _move(self, count, arm, gain * (target - shared - own), gain)
        self.unforgotten[0] += weight

    def revise(self, context: Floats, arm: int, before: float, after: float) -> None:
        change = self.logit.note(after, 1.0) - self.logit.note(before, -1.0)
        count = self.load(context)
        variance = _sum_with(self, count, _CONSTANT, 1.0)[1] + _sum_for_arm(self, count, arm)[1]
        worth = self.logit.worth()
        _move(self, count, arm, change * worth / (1.0 + 0.25 * worth * variance), 0.0)

    def settle(self) -> bool:
        if self.unforgotten[0] * _SWEEPS_PER_HALF_LIFE >= self.half_life:
            _forget(self.table, 0.5 ** (self.unforgotten[0] / self.half_life))
            self.unforgotten[0] = 0.0
        return False


@helper
def _arm_key(feature: float) -> int:
    return branch(unsigned(abs(feature)), 1) | unsigned(1)


@helper
def _slot(model: HashedRewards, key: int, arm_key: int) -> int:
    return (((unsigned(key) * arm_key) & _WORD) >> 32) & unsigned(len(model.table) - 1)


@helper
def _sum_with(model: HashedRewards, count: int, feature: float, value: float) -> tuple[float, float]:
    """The mean and variance of the context's weights paired with one feature of the arm."""
    mean, variance, arm_key = 0.0, 0.0, _arm_key(feature)
    for entry in range(count):
        slot, x = _slot(model, model.keys[entry], arm_key), model.values[entry]
        mean += x * model.table[slot, 0]
        variance += x * x / (1.0 + model.table[slot, 1])
    return mean * value, variance * value * value


@helper
def _arm_value(model: HashedRewards, place: int) -> float:
    return model.numbers.value(model.arms.pairs[place], model.arms.pairs[place + 1])


@helper
def _sum_for_arm(model: HashedRewards, count: int, arm: int) -> tuple[float, float]:
    mean, variance = 0.0, 0.0
    for place in range(model.arms.starts[arm], model.arms.starts[arm + 1], 2):
        part = _sum_with(model, count, model.arms.pairs[place], _arm_value(model, place))
        mean, variance = mean + part[0], variance + part[1]
    return mean, variance


@outlined
def _move(model: HashedRewards, count: int, arm: int, step: float, gain: float) -> None:
    _move_with(model, count, _CONSTANT, 1.0, step, gain)
    for place in range(model.arms.starts[arm], model.arms.starts[arm + 1], 2):
        _move_with(model, count, model.arms.pairs[place], _arm_value(model, place), step, gain)


@helper
def _move_with(
    model: HashedRewards, count: int, feature: float, value: float, step: float, gain: float
) -> None:
    arm_key = _arm_key(feature)
    for entry in range(count):
        slot, x = _slot(model, model.keys[entry], arm_key), model.values[entry] * value
        precision = 1.0 + model.table[slot, 1]
        model.table[slot, 0] += step * x / precision
        model.table[slot, 1] += gain * x * x / max(1.0 - gain * x * x / precision, 0.01)


@outlined
def _forget(table: NDArray[np.float32], kept: float) -> None:
    for slot in range(len(table)):
        gained = table[slot, 1]
        table[slot, 0] *= kept * (1.0 + gained) / (1.0 + kept * gained)
        table[slot, 1] = kept * gained


def new_hashed_rewards(arms: HashedArms, bits: int, half_life: float | None, features: int) -> HashedRewards:
    keys = np.full(features + 1, branch(int(_CONSTANT), 0), dtype=np.uint64)
    return HashedRewards(
        logit=new_logit(half_life),
        numbers=Standardiser(np.zeros((_NUMBER_SLOTS, 3))),
        table=np.zeros((2**bits, 2), dtype=np.float32),
        unforgotten=cell(),
        arms=arms,
        keys=keys,
        values=np.ones(features + 1),
        half_life=float(half_life or math.inf),
    )
