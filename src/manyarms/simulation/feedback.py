"""How rewards reach the policy: in batches, and perhaps each after its own delay."""

import math
from typing import Annotated, NamedTuple, Protocol

import numpy as np

from manyarms.core.arrays import SCRATCH, Floats, Integers
from manyarms.core.jit import component
from manyarms.core.late import OpenTrials
from manyarms.core.policy import Policy, settle
from manyarms.core.random import branch
from manyarms.worlds.delay import Delays

_NONE = -1


class Feedback(Protocol):
    def hold(self, step: int, arm: int, reward: float, probability: float, key: int) -> float:
        """Keep a trial until it is due. Give the reward that counts, which is 0 if it comes too late."""

    def teach(self, policy: Policy, context: Floats, steps: int) -> None:
        """Update the policy, after this many steps."""


@component
class Waiting(NamedTuple):
    """Trials by slot."""

    arms: Annotated[Integers, SCRATCH]
    rewards: Annotated[Floats, SCRATCH]
    probabilities: Annotated[Floats, SCRATCH]

    def put(self, slot: int, arm: int, reward: float, probability: float) -> None:
        self.arms[slot], self.rewards[slot], self.probabilities[slot] = arm, reward, probability

    def teach(self, slot: int, policy: Policy, context: Floats) -> None:
        policy.learn(context, self.arms[slot], self.rewards[slot], self.probabilities[slot], 1.0)


def new_waiting(slots: int) -> Waiting:
    return Waiting(np.zeros(slots, dtype=np.int64), np.zeros(slots), np.zeros(slots))


@component
class Batches(NamedTuple):
    """Rewards are known at once, and learned at the next update."""

    waiting: Waiting
    held: Integers

    def hold(self, step: int, arm: int, reward: float, probability: float, key: int) -> float:
        self.waiting.put(self.held[0], arm, reward, probability)
        self.held[0] += 1
        return reward

    def teach(self, policy: Policy, context: Floats, steps: int) -> None:
        for slot in range(self.held[0]):
            self.waiting.teach(slot, policy, context)
        self.held[0] = 0
        settle(policy)


@component
class AfterWindow(NamedTuple):
    """Each trial is learned once its window has closed."""

    waiting: Waiting
    times: Annotated[Integers, SCRATCH]  # Each slot's step.
    ends: Integers  # The counts of trials taught and held; slots are used in a ring.
    delays: Delays
    window: float

    def hold(self, step: int, arm: int, reward: float, probability: float, key: int) -> float:
        if reward != 0.0 and self.delays.draw(arm, branch(key, 1)) > self.window:
            reward = 0.0
        slot = self.ends[1] % len(self.times)
        self.waiting.put(slot, arm, reward, probability)
        self.times[slot] = step
        self.ends[1] += 1
        return reward

    def teach(self, policy: Policy, context: Floats, steps: int) -> None:
        while (
            self.ends[0] < self.ends[1] and self.times[self.ends[0] % len(self.times)] + self.window < steps
        ):
            self.waiting.teach(self.ends[0] % len(self.times), policy, context)
            self.ends[0] += 1
        settle(policy)


@component
class AsTheyArrive(NamedTuple):
    """Each reward is learned at the first update after it arrives, as the service does it."""

    open_trials: OpenTrials
    waiting: Waiting
    slot_delays: Annotated[Floats, SCRATCH]
    links: Annotated[Integers, SCRATCH]  # For each slot, the next one that is due at the same update.
    due: Integers  # For each update, in a ring, the first slot that is due then.
    delays: Delays
    window: float
    first_update: int
    interval: int
    trials: int

    def hold(self, step: int, arm: int, reward: float, probability: float, key: int) -> float:
        self.open_trials.open(arm, step + 1.0, 1.0)
        if reward == 0.0:
            return 0.0
        delay = self.delays.draw(arm, branch(key, 1))
        if delay > self.window:
            return 0.0
        if step + 1 + delay <= self.trials:
            update = self.update_at(step + 1 + delay)
            slot = step % len(self.links)
            self.waiting.put(slot, arm, reward, probability)
            self.slot_delays[slot], self.links[slot] = delay, self.due[update]
            self.due[update] = slot
        return reward

    def update_at(self, time: float) -> int:
        return max(math.ceil((time - self.first_update) / self.interval), 0) % len(self.due)

    def teach(self, policy: Policy, context: Floats, steps: int) -> None:
        waiting, update = self.waiting, self.update_at(steps)
        slot, self.due[update] = self.due[update], _NONE
        while slot != _NONE:
            arm, delay, reward = waiting.arms[slot], self.slot_delays[slot], waiting.rewards[slot]
            self.open_trials.revise(policy, context, arm, delay, 0.0, reward, waiting.probabilities[slot])
            slot = self.links[slot]
        self.open_trials.catch_up(policy, context, float(steps))
        settle(policy)
