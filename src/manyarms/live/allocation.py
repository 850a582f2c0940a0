"""From a published snapshot to the chances of a request's eligible arms."""

import itertools
import json
import logging
import threading
from collections.abc import Sequence

import numpy as np

from manyarms.bandit.served import ServedModel
from manyarms.core.arrays import Floats
from manyarms.inference.conclude import favour_contenders
from manyarms.live.plan import Plan
from manyarms.store.learning import Snapshot

_KEPT_CHANCES = 200_000  # Over the splits that one experiment remembers.
_log = logging.getLogger("manyarms")


class Split:
    """Eligible arms with their probabilities. Trials refer to it by `id`, once it has been stored."""

    __slots__ = ("arms", "edges", "id", "model", "probabilities", "stored")

    def __init__(self, arms: Sequence[int], probabilities: Floats, model: int) -> None:
        self.arms, self.model = arms, model
        self.probabilities: list[float] = probabilities.tolist()
        self.edges = list(itertools.accumulate(self.probabilities))
        # Rounding must not leave a gap at the end, nor give it to an arm with no chance.
        last = int(np.flatnonzero(probabilities)[-1])
        self.edges[last:] = [2.0] * (len(arms) - last)
        self.id, self.stored = 0, 0.0


class Kernels:
    """Loads each kind of model's compiled code. Unless told to wait, it does so away from requests."""

    def __init__(self, wait: bool) -> None:
        self._wait = wait
        self._ready: dict[tuple[int, int], bool] = {}

    def are_ready(self, plan: Plan, snapshot: Snapshot) -> bool:
        key = (plan.run, snapshot.revision)
        if not self._wait and key not in self._ready:
            self._ready[key] = False
            threading.Thread(target=self._load, args=(key, snapshot.model), daemon=True).start()
        return self._wait or self._ready[key]

    def _load(self, key: tuple[int, int], saved: bytes) -> None:
        try:
            model = ServedModel.from_bytes(saved)
            model.probabilities(model.active, 0.0)
        except Exception:
            _log.exception("cannot load a published model; its published weights are used instead")
        else:
            self._ready[key] = True


class Allocation:
    """One plan with one snapshot. The probabilities that are logged are always those drawn from."""

    def __init__(self, plan: Plan, snapshot: Snapshot | None, kernels: Kernels | None = None) -> None:
        self._plan, self._snapshot, self._kernels = plan, snapshot, kernels
        published = json.loads(snapshot.weights) if snapshot else {"arms": [], "weights": [], "beaten": []}
        self._weights = dict(zip(published["arms"], published["weights"], strict=True))
        self._beaten = published["beaten"]
        self._model: ServedModel | None = None
        self._splits: dict[tuple[int, ...], Split] = {}
        self._kept = 0

    def split(self, eligible: tuple[int, ...]) -> Split:
        if (split := self._splits.get(eligible)) is not None:
            return split
        weights, is_final = self._weigh(eligible)
        split = Split(eligible, self._mix(eligible, weights), self._snapshot.number if self._snapshot else 0)
        if is_final:
            if self._kept > _KEPT_CHANCES:
                self._splits, self._kept = {}, 0
            self._splits[eligible] = split
            self._kept += len(eligible) + 10
        return split

    def _weigh(self, eligible: tuple[int, ...]) -> tuple[Floats, bool]:
        """The algorithm's probabilities, and whether they will be the same if asked for again."""
        even = 1.0 / len(eligible)
        weights = np.array([self._weights.get(arm, even) for arm in eligible])
        if self._snapshot is None or eligible == tuple(self._weights):
            return weights, True
        is_known = all(arm in self._weights for arm in eligible)
        if is_known and self._kernels and self._kernels.are_ready(self._plan, self._snapshot):
            self._model = self._model or ServedModel.from_bytes(self._snapshot.model)
            return self._model.probabilities(eligible, 0.0), True
        # Until the model has loaded, or the learner has heard of a new arm, the published weights will do.
        total = weights.sum()
        return (weights / total if total > 0.0 else np.full(len(eligible), even)), not is_known

    def _mix(self, eligible: tuple[int, ...], weights: Floats) -> Floats:
        serving = self._plan.serving
        if self._plan.algorithm.fixed_split:
            return weights
        if serving.goal == "conclude":
            contenders = np.ones(len(self._plan.roster))
            contenders[self._beaten] = 0.0
            favour_contenders(contenders, np.array(eligible, dtype=np.uint32), weights)
        return (1.0 - serving.floor) * weights + serving.floor / len(eligible)
