"""A guard around a user's plain-Python policy."""

from typing import Any

from manyarms.core.arrays import Arms, Floats
from manyarms.core.errors import InputError, brief
from manyarms.core.policy import enlist, settle
from manyarms.core.sampling import spread


class Checked:
    """Refuses probabilities that are not probabilities, which would otherwise skew results in silence."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy

    def weigh(self, context: Floats, eligible: Arms, out: Floats) -> None:
        out[:] = 0.0
        self.policy.weigh(context, eligible, out)
        self._check(out)

    def spread(self, context: Floats, eligible: Arms, pending: Floats, decisions: float, out: Floats) -> None:
        out[:] = 0.0
        spread(self.policy, context, eligible, pending, decisions, out)
        self._check(out)

    def learn(self, context: Floats, arm: int, reward: float, probability: float, weight: float) -> None:
        self.policy.learn(context, int(arm), float(reward), float(probability), float(weight))

    def settle(self) -> None:
        settle(self.policy)

    def enlist(self, active: Arms) -> None:
        enlist(self.policy, active)

    def _check(self, out: Floats) -> None:
        values = out.tolist()
        if not (abs(sum(values) - 1.0) < 1e-6 and min(values) >= 0.0):
            raise InputError(
                f"{type(self.policy).__name__}.weigh should fill `out` in place with probabilities "
                f"that sum to 1, not {brief(values)}"
            )
