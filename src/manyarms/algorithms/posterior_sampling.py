"""Posterior sampling: draw a plausible mean for each arm, and show the highest."""

import math
from typing import NamedTuple, Protocol

from manyarms.core.arrays import Arms, Floats
from manyarms.core.jit import component
from manyarms.core.policy import enlist, restate
from manyarms.models.chance_of_best import Beliefs, Quadrature


class Posterior(Beliefs, Protocol):
    def learn(self, arm: int, reward: float, weight: float) -> None: ...
    def settle(self) -> None: ...
    def sample(self, arm: int, key: int) -> float: ...


@component
class PosteriorSampling(NamedTuple):
    beliefs: Posterior
    quadrature: Quadrature

    def weigh(self, context: Floats, eligible: Arms, out: Floats) -> None:
        self.quadrature.weigh(self.beliefs, eligible, out)

    def draw(self, context: Floats, eligible: Arms, scratch: Floats, key: int) -> int:
        leader, best = eligible[0], -math.inf
        for arm in eligible:
            value = self.beliefs.sample(arm, key)
            leader = arm if value > best else leader
            best = max(best, value)
        return int(leader)

    def learn(self, context: Floats, arm: int, reward: float, probability: float, weight: float) -> None:
        self.beliefs.learn(arm, reward, weight)

    def settle(self) -> None:
        self.beliefs.settle()

    def enlist(self, active: Arms) -> None:
        enlist(self.beliefs, active)

    def restate(self, factor: float) -> None:
        restate(self.beliefs, factor)
