"""A guard around a user's plain-Python policy."""

from typing import Annotated, Any

import numpy as np

from manyarms.core.arrays import DERIVED, Arms, Floats
from manyarms.core.errors import InputError, brief
from manyarms.core.policy import enlist, settle
from manyarms.core.sampling import spread


class Checked:
    """Refuses probabilities that are not probabilities, which would otherwise skew results in silence.

    With `columns`, the policy is given each context as a vector of that length, in place of pairs.
    """

    _columns: Annotated[int, DERIVED]

    def __init__(self, policy: Any, columns: int) -> None:
        self.policy, self._columns = policy, columns

    def weigh(self, context: Floats, eligible: Arms, out: Floats) -> None:
        out[:] = 0.0
        self.policy.weigh(self._dense(context), eligible, out)
        self._check(out)

    def spread(self, context: Floats, eligible: Arms, pending: Floats, decisions: float, out: Floats) -> None:
        out[:] = 0.0
        spread(self.policy, self._dense(context), eligible, pending, decisions, out)
        self._check(out)

    def learn(self, context: Floats, arm: int, reward: float, probability: float, weight: float) -> None:
        self.policy.learn(self._dense(context), int(arm), float(reward), float(probability), float(weight))

    def settle(self) -> None:
        settle(self.policy)

    def enlist(self, active: Arms) -> None:
        enlist(self.policy, active)

    def __getattr__(self, name: str) -> Any:
        if name not in ("revise", "expect"):
            raise AttributeError(name)
        method = getattr(self.policy, name)
        return lambda context, *arguments: method(self._dense(context), *arguments)

    def _dense(self, context: Floats) -> Floats:
        if not self._columns:
            return context
        vector = np.zeros(self._columns)
        vector[context[::2].astype(np.int64)] = context[1::2]
        return vector

    def _check(self, out: Floats) -> None:
        values = out.tolist()
        if not (abs(sum(values) - 1.0) < 1e-6 and min(values) >= 0.0):
            raise InputError(
                f"{type(self.policy).__name__}.weigh should fill `out` in place with probabilities "
                f"that sum to 1, not {brief(values)}"
            )
