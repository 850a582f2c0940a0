"""A policy that acts on refitted models."""

import functools
import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from manyarms.core.arrays import DERIVED, Arms, Derived, Floats
from manyarms.core.jit import specialise
from manyarms.core.layout import Layout
from manyarms.core.random import below, branch
from manyarms.ml.refit import Recipe
from manyarms.ml.schedule import Schedule
from manyarms.models.votes import vote


class Exploration(NamedTuple):
    """By default, none."""

    epsilon: float = 0.0
    decay: float = 1.0
    gamma: float = 0.0


class Refitting:
    takes_pairs = True

    _exploration: Annotated[Exploration, DERIVED]
    _columns: Annotated[int, DERIVED]
    _payouts: Derived

    def __init__(self, recipe: Recipe, exploration: Exploration, layout: Layout) -> None:
        self.schedule = Schedule(recipe)
        self._exploration, self._columns, self._payouts = exploration, layout.columns, layout.payout_array()

    def weigh(self, context: Floats, eligible: Arms, out: Floats) -> None:
        schedule = self.schedule
        self._vote(schedule.predict(context, eligible, 0, schedule.recipe.members), eligible, 0, out)

    def draw(self, context: Floats, eligible: Arms, scratch: Floats, key: int) -> int:
        """Only one member has to be asked."""
        members = self.schedule.recipe.members
        member = below(branch(key, 0), members) if members > 1 else 0
        return self._vote(self.schedule.predict(context, eligible, member, 1), eligible, key, scratch)

    def expect(self, context: Floats, eligible: Arms, means: Floats, errors: Floats) -> None:
        """The error is the members' spread, so a lone model has none. An arm with no model is average."""
        members, (low, high, mean) = self.schedule.recipe.members, self.schedule.arrays.rewards
        scores, payouts = self.schedule.predict(context, eligible, 0, members), self._payouts[eligible]
        centres = scores.sum(axis=0) / members
        is_new = np.isnan(centres)
        means[:] = np.where(is_new, mean, low * (1.0 - centres) + high * centres) * payouts
        errors[:] = math.nan
        if members > 1:
            spreads = np.where(is_new, 0.5, np.sqrt(np.square(scores - centres).sum(axis=0) / (members - 1)))
            errors[:] = (high * spreads - low * spreads) * payouts

    def learn(self, context: Floats, arm: int, reward: float, probability: float, weight: float) -> None:
        if weight > 0.0:
            self.schedule.add(context, arm, reward, probability, float(weight))

    def revise(self, context: Floats, arm: int, before: float, after: float, probability: float) -> None:
        self.schedule.revise(context, arm, before, after, probability)

    def settle(self) -> None:
        if self.schedule.model is None:
            self.schedule.open(len(self._payouts), self._columns)
        self.schedule.keep_up()

    def inherit(self, older: "Refitting") -> None:
        self.schedule.inherit(older.schedule)

    def _vote(self, scores: Floats, eligible: Arms, key: int, out: Floats) -> int:
        schedule, (epsilon, decay, gamma) = self.schedule, self._exploration
        if gamma:
            gamma *= math.sqrt(len(eligible) * min(schedule.fitted_at, schedule.recipe.window))
        epsilon *= decay**schedule.log.end
        arm: int = _kernel()(
            schedule.arrays.rewards, self._payouts, scores, eligible, epsilon, gamma, key, out
        )
        return arm


@functools.cache
def _kernel() -> Any:
    row, arms = np.zeros(1), np.zeros(1, dtype=np.uint32)
    return specialise(vote, row, row, np.zeros((1, 1)), arms, 0.0, 0.0, np.uint64(0), row)
