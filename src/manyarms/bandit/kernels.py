"""What a bandit's calls do in compiled code."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from manyarms.core import sampling
from manyarms.core.arrays import Arms, Floats, Integers
from manyarms.core.jit import component, helper, if_method, unsigned
from manyarms.core.policy import Policy, enlist, settle
from manyarms.core.random import branch


@component
class Chooser(NamedTuple):
    """Everything but the policy that a decision takes."""

    context: Floats
    eligible: Arms
    scratch: Floats  # One entry per eligible arm.
    stream: NDArray[np.uint64]  # The root key, and the number of keys taken from it.
    floor: float

    def next_key(self) -> int:
        taken = unsigned(self.stream[1])
        self.stream[1] = taken + unsigned(1)
        return branch(unsigned(self.stream[0]), taken)


def choose(policy: Policy, chooser: Chooser) -> int:
    key = chooser.next_key()
    return sampling.choose(policy, chooser.context, chooser.eligible, chooser.floor, chooser.scratch, key)[0]


def choose_many(policy: Policy, chooser: Chooser, arms: Integers) -> None:
    for row in range(len(arms)):
        key = chooser.next_key()
        arms[row] = sampling.choose(
            policy, chooser.context, chooser.eligible, chooser.floor, chooser.scratch, key
        )[0]


def decide(policy: Policy, chooser: Chooser) -> tuple[int, float]:
    key = chooser.next_key()
    return sampling.decide(policy, chooser.context, chooser.eligible, chooser.floor, chooser.scratch, key)


def decide_many(policy: Policy, chooser: Chooser, arms: Integers, probabilities: Floats) -> None:
    sampling.weigh(policy, chooser.context, chooser.eligible, chooser.floor, chooser.scratch)
    for row in range(len(arms)):
        place = sampling.pick(chooser.scratch, chooser.next_key())
        arms[row], probabilities[row] = chooser.eligible[place], chooser.scratch[place]


def weigh(policy: Policy, chooser: Chooser) -> None:
    sampling.weigh(policy, chooser.context, chooser.eligible, chooser.floor, chooser.scratch)


def rank(policy: Policy, chooser: Chooser, arms: Integers) -> None:
    """Choose an arm for each position from those that are left. This reorders `chooser.eligible`."""
    eligible = chooser.eligible
    for position in range(len(arms)):
        left = len(eligible) - position
        key = chooser.next_key()
        arm = sampling.choose(
            policy, chooser.context, eligible[:left], chooser.floor, chooser.scratch[:left], key
        )[0]
        arms[position] = arm
        for place in range(left - 1):
            if eligible[place] >= arm:
                eligible[place] = eligible[place + 1]


def _current_probability(policy: Policy, chooser: Chooser, arm: int) -> float:
    sampling.weigh(policy, chooser.context, chooser.eligible, chooser.floor, chooser.scratch)
    for place in range(len(chooser.eligible)):
        if chooser.eligible[place] == arm and chooser.scratch[place] > 0.0:
            return float(chooser.scratch[place])
    return 1.0 / len(chooser.eligible)


@if_method("draw", otherwise=_current_probability)
def _missing_probability(policy: Any, chooser: Chooser, arm: int) -> float:
    return math.nan


@helper
def update(policy: Policy, chooser: Chooser, arm: int, reward: float, probability: float) -> None:
    if math.isnan(probability):
        probability = _missing_probability(policy, chooser, arm)
    policy.learn(chooser.context, arm, reward, probability, 1.0)
    settle(policy)


def update_many(
    policy: Policy, chooser: Chooser, arms: Integers, rewards: Floats, probabilities: Floats
) -> None:
    for row in range(len(arms)):
        update(policy, chooser, arms[row], rewards[row], probabilities[row])


def begin(policy: Policy, chooser: Chooser) -> None:
    """Make a policy ready to decide among `chooser.eligible`, once it is new or restored."""
    settle(policy)
    enlist(policy, chooser.eligible)
