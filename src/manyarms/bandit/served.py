"""A policy as the service runs it: taught in batches from trials whose rewards come late."""

import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from manyarms.bandit import saved
from manyarms.core import sampling, state
from manyarms.core.arrays import Arms, Cell, Floats, Integers, cell
from manyarms.core.errors import InputError
from manyarms.core.jit import component, specialise
from manyarms.core.late import OpenTrials, new_open_trials
from manyarms.core.policy import Algorithm, Layout, Policy, enlist, settle
from manyarms.core.starting import new_policy, teach_priors

_FORMAT = "served manyarms model"


class Opened(NamedTuple):
    """Trials that began, in order of time. Each field has one entry per trial."""

    arms: ArrayLike = ()
    times: ArrayLike = ()


class Revised(NamedTuple):
    """Changes to open trials' rewards so far. A trial starts at 0."""

    arms: ArrayLike = ()
    delays: ArrayLike = ()
    before: ArrayLike = ()
    after: ArrayLike = ()
    probabilities: ArrayLike = ()


class Closed(NamedTuple):
    """Trials whose window has ended, with their final rewards."""

    arms: ArrayLike = ()
    rewards: ArrayLike = ()
    probabilities: ArrayLike = ()


@component
class _Learner(NamedTuple):
    policy: Policy
    open_trials: OpenTrials
    batch: Cell  # The number of trials in the latest batch that had any: the guess for the next.


_NO_CONTEXT = np.zeros(0)


class ServedModel:
    """Arms are numbered from 0 and keep their numbers; `active` lists those in play. Times are seconds.

    Every trial is passed to `learn` once as opened and once as closed, and each change to its reward as
    revised. The algorithm takes what it can use: open trials if it learns early, and closed ones if not.
    Not for use from two threads at once.
    """

    _weigh: Callable[..., None] | None

    def __init__(
        self, algorithm: Algorithm, layout: Layout, active: Sequence[int], window: float, interval: float
    ) -> None:
        self.algorithm, self.layout, self.window, self.interval = algorithm, layout, window, interval
        self._learner = self._new_learner()
        self._primed = set(layout.priors)
        teach_priors(algorithm, self._learner.policy, layout)
        self._begin(active)

    def change_arms(self, layout: Layout, active: Sequence[int]) -> None:
        """Add arms, or change which are in play, keeping what was learned. An arm takes one prior."""
        learned = state.carried_over(self._learner, self._new_learner())
        self.layout = layout
        self._learner = self._new_learner()
        state.restore(self._learner, learned)
        teach_priors(self.algorithm, self._learner.policy, layout, self._primed)
        self._primed.update(layout.priors)
        self._begin(active)

    def learn(self, now: float, opened: Opened, revised: Revised, closed: Closed) -> None:
        """Learn one batch. Call it on schedule even with no events, since silence teaches too."""
        if self.algorithm.learns_early:
            events = (*self._columns(opened), *self._columns(revised))
            specialise(_learn_open, self._learner, _NO_CONTEXT, 0.0, *events)(
                self._learner, _NO_CONTEXT, float(now), *events
            )
        else:
            events = self._columns(closed)
            specialise(_learn_closed, self._learner, _NO_CONTEXT, *events)(
                self._learner, _NO_CONTEXT, *events
            )
        self._learner.batch[0] = np.size(opened.arms) or self._learner.batch[0]

    def probabilities(self, eligible: Sequence[int] | Arms, floor: float) -> Floats:
        """The chances of these arms, given in order, until the next batch."""
        arms = self._arms(eligible)
        if not len(arms) or (np.diff(arms.astype(np.int64)) <= 0).any():
            raise InputError("eligible arms should be in order, with at least one and no repeats")
        out = np.zeros(len(arms))
        arguments = (
            self._learner,
            _NO_CONTEXT,
            arms,
            0.0 if self.algorithm.fixed_split else float(floor),
            out,
        )
        self._weigh = self._weigh or specialise(_weigh, *arguments)
        self._weigh(*arguments)
        return out

    def learned(self) -> state.Arrays:
        """The policy's learned arrays, by name."""
        return state.learned(self._learner.policy)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        header = {
            "arms": self.layout.arms,
            "features": list(self.layout.features.items()),
            "primed": sorted(self._primed),
            "active": self.active,
            "window": self.window,
            "interval": self.interval,
        }
        saved.write(file, _FORMAT, self.algorithm, header, self._learner)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with saved.reading(io.BytesIO(data), _FORMAT, "the stored model") as file:
            header = file.header
            model = cls(
                file.algorithm,
                Layout(header["arms"], dict(header["features"])),
                header["active"],
                header["window"],
                header["interval"],
            )
            model._learner, model._primed = model._new_learner(), set(header["primed"])
            file.restore(model._learner)
            model._begin(header["active"])
        return model

    def _new_learner(self) -> _Learner:
        open_trials = new_open_trials(self.layout.arms, self.window, self.interval, self.algorithm)
        # Until a batch has been seen, assume one large enough to reach every arm.
        return _Learner(new_policy(self.algorithm, self.layout), open_trials, cell(self.layout.arms))

    def _begin(self, active: Sequence[int]) -> None:
        arms = self._arms(sorted(active))
        specialise(_begin, self._learner, arms)(self._learner, arms)
        self.active: list[int] = arms.tolist()
        self._weigh = None

    def _arms(self, numbers: ArrayLike) -> Arms:
        arms = np.array(numbers, dtype=np.int64)
        if ((arms < 0) | (arms >= self.layout.arms)).any():
            raise InputError(f"arms are numbered from 0 to {self.layout.arms - 1}")
        return arms.astype(np.uint32)

    def _columns(self, events: Opened | Revised | Closed) -> tuple[Any, ...]:
        arms, numbers = self._arms(events.arms), [np.array(column, dtype=np.float64) for column in events[1:]]
        if not all(column.shape == arms.shape and np.isfinite(column).all() for column in numbers):
            raise InputError("each field of a batch should hold one finite number per event")
        return (arms.astype(np.int64), *numbers)


def _begin(learner: _Learner, active: Arms) -> None:
    settle(learner.policy)
    enlist(learner.policy, active)


def _learn_open(
    learner: _Learner,
    context: Floats,
    now: float,
    opened: Integers,
    times: Floats,
    revised: Integers,
    delays: Floats,
    before: Floats,
    after: Floats,
    probabilities: Floats,
) -> None:
    policy, trials = learner.policy, learner.open_trials
    for row in range(len(opened)):
        trials.open(opened[row], times[row], 1.0)
    for row in range(len(revised)):
        trials.revise(policy, context, revised[row], delays[row], before[row], after[row], probabilities[row])
    trials.catch_up(policy, context, now)
    settle(policy)


def _learn_closed(
    learner: _Learner, context: Floats, arms: Integers, rewards: Floats, probabilities: Floats
) -> None:
    for row in range(len(arms)):
        learner.policy.learn(context, arms[row], rewards[row], probabilities[row], 1.0)
    settle(learner.policy)


def _weigh(learner: _Learner, context: Floats, eligible: Arms, floor: float, out: Floats) -> None:
    sampling.spread(learner.policy, context, eligible, learner.open_trials.pending, learner.batch[0], out)
    sampling.mix_evenly(out, floor)
