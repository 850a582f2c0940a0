"""A user's world, in plain Python."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from manyarms.core.arrays import all_arms
from manyarms.core.errors import InputError, brief
from manyarms.core.names import Arm
from manyarms.core.settings import Pluggable


class World(Pluggable):
    """A simulated audience. Subclass it, declare the settings as fields, and write `mean`.

    Arms are given by name, and steps count from 0.
    """

    known: ClassVar[dict[str, type["World"]]] = {}

    def mean(self, arm: Arm, step: int) -> float:
        """The arm's true mean reward at this step, from which regret is counted."""
        raise NotImplementedError(f"{type(self).__name__} needs a mean(arm, step) method")

    def reward(self, arm: Arm, step: int, rng: np.random.Generator) -> float:
        """What the visitor at this step does. By default a click, with the mean as its chance."""
        chance = self.mean(arm, step)
        if not 0.0 <= chance <= 1.0:
            raise InputError(
                f"{type(self).__name__} has a mean of {chance}, so it needs its own reward method"
            )
        return float(rng.random() < chance)

    def start(self, rng: np.random.Generator) -> Any:
        """Called before each run. A world with memory returns a new object with `mean` and `reward`."""
        return self


class CustomAudience:
    """One run of a user's world, as the simulator's loop wants it."""

    def __init__(self, world: World, arms: Sequence[Arm]) -> None:
        self._settings, self._names = world, arms
        self.in_play, self.context = all_arms(len(arms)), np.zeros(0)

    def advance(self, step: int, key: int) -> tuple[int, int, bool]:
        if step == 0:
            self._rng = np.random.default_rng(key)
            self._world = self._settings.start(self._rng)
        self._step = step
        return step + 1, len(self._names), step == 0

    def visit(self, key: int) -> None:
        pass

    def regret(self, arm: int) -> float:
        means = [self._number("mean", self._world.mean(name, self._step)) for name in self._names]
        return max(means) - means[arm]

    def reward(self, arm: int, key: int) -> float:
        return self._number("reward", self._world.reward(self._names[arm], self._step, self._rng))

    def _number(self, method: str, value: Any) -> float:
        if not isinstance(value, float | numbers.Real | np.bool_) or not math.isfinite(value):
            name = type(self._settings).__name__
            raise InputError(f"{name}.{method} should return a finite number, not {brief(value)}")
        return float(value)
