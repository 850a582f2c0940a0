"""`Bandit`: choose arms and learn from rewards inside a Python program."""

import functools
import io
import math
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Any, NamedTuple, Self

import numpy as np

from manyarms.algorithms import Auto
from manyarms.bandit import kernels, saved
from manyarms.bandit.checks import (
    check_count,
    check_floor,
    check_prior,
    check_probabilities,
    check_rewards,
    check_seed,
)
from manyarms.bandit.roster import Roster
from manyarms.bandit.stream import Stream
from manyarms.core import state
from manyarms.core.errors import InputError, brief
from manyarms.core.files import PathLike, replacing
from manyarms.core.jit import specialise
from manyarms.core.layout import Features, Layout, Prior, check_features
from manyarms.core.names import Arm, arm_name
from manyarms.core.policy import Algorithm, Policy
from manyarms.core.starting import new_policy, teach_priors
from manyarms.history import HistorySpec, mismatch, read_history

_FORMAT = "saved manyarms bandit"
_PLAIN_NUMBERS = frozenset({float, int, bool, np.float64, np.int64, np.bool_})
_NO_CONTEXT = np.zeros(0)


class Decision(NamedTuple):
    """An arm, and the chance that it had of being chosen."""

    arm: Arm
    probability: float


class Bandit:
    """Chooses among arms and learns from their rewards.

    >>> bandit = Bandit(["red", "green"], seed=1)
    >>> for visitor in range(200):
    ...     arm = bandit.choose()
    ...     bandit.update(arm, reward=arm == "green")
    >>> bandit.probabilities()["green"] > 0.99
    True

    `algorithm` is an algorithm or its id, and defaults to `Auto()`. With a `seed`, choices can be repeated.
    `floor` is a share of the traffic to spread evenly. `features` relate arms to each other, and `priors`
    give an arm's past as `{"mean": ..., "count": ...}`. Bad input raises `InputError` and changes nothing.
    """

    def __init__(
        self,
        arms: Iterable[Arm],
        algorithm: Algorithm | str | None = None,
        seed: int | None = None,
        *,
        floor: float = 0.0,
        features: Mapping[Arm, Mapping[str, object]] | None = None,
        priors: Mapping[Arm, Mapping[str, float]] | None = None,
    ) -> None:
        if isinstance(algorithm, str):
            algorithm = Algorithm.named(algorithm)()
        if not isinstance(algorithm, Algorithm | None):
            raise InputError(f"algorithm should be such as ma.UCB1() or 'ucb1', not {brief(algorithm)}")
        self._algorithm = algorithm or Auto()
        self._floor = check_floor(floor)
        self._lock = threading.RLock()
        self._stream = Stream(check_seed(seed))
        roster = Roster(arms)
        self._start(
            roster, roster.by_number(features, check_features), roster.by_number(priors, check_prior), {}
        )

    @property
    def algorithm(self) -> Algorithm:
        return self._algorithm

    @property
    def arms(self) -> list[Arm]:
        """The arms in play."""
        return self._named(self._roster.active)

    def choose(self, context: object = None, among: Iterable[Arm] | None = None) -> Arm:
        """An arm to show, from `among` if that is given."""
        with self._lock:
            number: int = (
                self._choose() if among is None else self._call(kernels.choose, self._chooser_for(among))
            )
            return self._roster.names[number]

    def decide(self, context: object = None, among: Iterable[Arm] | None = None) -> Decision:
        """Like `choose`, with the arm's probability for the log."""
        with self._lock:
            number, probability = self._call(kernels.decide, self._chooser_for(among))
            return Decision(self._roster.names[number], float(probability))

    def update(
        self, arm: Arm, reward: float, context: object = None, probability: float | None = None
    ) -> None:
        """Learn what a showing of `arm` earned. A retired arm still takes the rewards that come late."""
        if type(reward) not in _PLAIN_NUMBERS or not -1e308 < reward < 1e308:
            reward = check_rewards([reward], 1)[0]
        if probability is None:
            probability = math.nan
        elif type(probability) is not float or not 0.0 < probability <= 1.0:
            probability = check_probabilities([probability], 1)[0]
        with self._lock:
            self._update(self._roster.number(arm), float(reward), probability)

    def probabilities(self, context: object = None, among: Iterable[Arm] | None = None) -> dict[Arm, float]:
        """The chance of each arm in play at the next decision. This changes nothing."""
        with self._lock:
            chooser = self._chooser_for(among)
            self._call(kernels.weigh, chooser)
            chances = dict(zip(self._named(chooser.eligible), chooser.scratch.tolist(), strict=True))
            return chances if among is None else dict.fromkeys(self.arms, 0.0) | chances

    def choose_many(self, contexts: Sized | int, among: Iterable[Arm] | None = None) -> list[Arm]:
        """An arm for each context, or that many arms if `contexts` is a number."""
        arms = np.empty(check_count(contexts), dtype=np.int64)
        with self._lock:
            self._call(kernels.choose_many, self._chooser_for(among), arms)
            return self._named(arms)

    def decide_many(self, contexts: Sized | int, among: Iterable[Arm] | None = None) -> list[Decision]:
        """Like `choose_many`, with probabilities."""
        arms = np.empty(check_count(contexts), dtype=np.int64)
        chances = np.empty(len(arms))
        with self._lock:
            self._call(kernels.decide_many, self._chooser_for(among), arms, chances)
            return list(map(Decision, self._named(arms), chances.tolist()))

    def update_many(
        self,
        arms: Iterable[Arm],
        rewards: Iterable[float],
        contexts: Sized | None = None,
        probabilities: Iterable[float] | None = None,
    ) -> None:
        """The same as `update` for each row in turn. If any row is bad, none is learned."""
        with self._lock:
            shown = self._roster.numbers_of(arms)
            earned, chances = (
                check_rewards(rewards, len(shown)),
                check_probabilities(probabilities, len(shown)),
            )
            if contexts is not None and check_count(contexts) != len(shown):
                raise InputError(f"there are {len(shown)} arms but {check_count(contexts)} contexts")
            self._call(kernels.update_many, self._chooser, shown, earned, chances)

    def rank(self, count: int, context: object = None, among: Iterable[Arm] | None = None) -> list[Arm]:
        """`count` different arms, each chosen from those not yet listed; all of them if there are fewer."""
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"the number of arms to rank should be 1 or more, not {brief(count)}")
        with self._lock:
            chooser = self._chooser_for(among)
            arms = np.empty(min(count, len(chooser.eligible)), dtype=np.int64)
            self._call(kernels.rank, chooser._replace(eligible=chooser.eligible.copy()), arms)
            return self._named(arms)

    def add_arm(
        self,
        arm: Arm,
        *,
        features: Mapping[str, object] | None = None,
        prior: Mapping[str, float] | None = None,
    ) -> None:
        """Put a new arm in play, or bring back a retired one with what it had learned."""
        with self._lock:
            names, retired = self._roster.names, self._roster.retired
            back = arm_name(arm) in retired
            roster = Roster(names, retired - {arm}) if back else Roster([*names, arm], retired)
            described = roster.by_number(None if features is None else {arm: features}, check_features)
            self._change(
                roster, described, roster.by_number(None if prior is None else {arm: prior}, check_prior)
            )

    def retire_arm(self, arm: Arm) -> None:
        """Stop choosing an arm."""
        with self._lock:
            names = self._roster.names
            self._change(Roster(names, self._roster.retired | {names[self._roster.number(arm)]}), {}, {})

    def warm_start(self, history: object, **options: Any) -> None:
        """Learn from a table of past results: a path or a data frame with `arm`, `trials` and `rewards`.

        The options are those of `history` in the experiment file, such as `weight` or a column's name.
        """
        spec = HistorySpec(file=history, **options)
        priors = read_history(spec).priors(spec.weight)
        with self._lock:
            known = {
                number: priors[str(name)]
                for name, number in self._roster.numbers.items()
                if str(name) in priors
            }
            if fault := mismatch([str(name) for name in self._roster.names], priors):
                raise InputError(fault)
            self._change(self._roster, {}, known)

    def save(self, path: PathLike) -> None:
        """Write the bandit to a file, whole or not at all."""
        with replacing(path) as file:
            self._write(file)

    @classmethod
    def load(cls, path: PathLike, seed: int | None = None) -> Self:
        """Read a saved bandit.

        One that was made with a seed goes on exactly where it stopped, unless a new `seed` is given here.
        One that was not draws afresh, so workers that load the same file do not repeat each other.
        """
        check_seed(seed)
        with saved.reading(path, _FORMAT, path) as file:
            header = file.header
            bandit = cls(header["arms"], file.algorithm, seed, floor=header["floor"])
            roster = Roster(header["arms"], header["retired"])
            features = {number: check_features(each) for number, each in header["features"]}
            layout = Layout(len(roster.names), features)
            policy = new_policy(file.algorithm, layout)
            file.restore(policy)
            if seed is None and header["stream"] is not None:
                bandit._stream.resume(header["stream"])
            bandit._bind(roster, layout, policy)
        return bandit

    def __reduce__(self) -> tuple[Any, ...]:
        """Copying and pickling go through the saved form, so they follow `load`'s rules."""
        file = io.BytesIO()
        self._write(file)
        file.seek(0)
        return type(self).load, (file,)

    def __repr__(self) -> str:
        return f"Bandit({brief(self.arms)}, {self._algorithm!r})"

    def _write(self, file: Any) -> None:
        with self._lock:
            header = {
                "arms": self._roster.names,
                "retired": [name for name in self._roster.names if name in self._roster.retired],
                "features": list(self._layout.features.items()),
                "floor": self._floor,
                "stream": self._stream.position(),
            }
            saved.write(file, _FORMAT, self._algorithm, header, self._policy)

    def _change(self, roster: Roster, features: Mapping[int, Features], priors: Mapping[int, Prior]) -> None:
        learned = state.carried_over(self._policy, new_policy(self._algorithm, self._layout))
        self._start(roster, {**self._layout.features, **features}, priors, learned)

    def _start(
        self,
        roster: Roster,
        features: Mapping[int, Features],
        priors: Mapping[int, Prior],
        learned: state.Arrays,
    ) -> None:
        layout = Layout(len(roster.names), features, priors)
        policy = new_policy(self._algorithm, layout)
        state.restore(policy, learned)
        teach_priors(self._algorithm, policy, layout)
        self._bind(roster, layout, policy)

    def _bind(self, roster: Roster, layout: Layout, policy: Policy) -> None:
        floor = 0.0 if self._algorithm.fixed_split else self._floor
        chooser = kernels.Chooser(
            _NO_CONTEXT, roster.active, np.zeros(len(roster.active)), self._stream.words, floor
        )
        specialise(kernels.begin, policy, chooser)(policy, chooser)
        self._roster, self._layout, self._policy, self._chooser = roster, layout, policy, chooser
        self._kernels: dict[object, Callable[..., Any]] = {}
        self._choose = self._when_first_called("_choose", kernels.choose)
        self._update = self._when_first_called("_update", kernels.update)

    def _when_first_called(self, name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
        """A stand-in that compiles a kernel and then puts it, ready bound, in its own place."""
        bandit, parts = weakref.proxy(self), (self._policy, self._chooser)

        def call(*arguments: Any) -> Any:
            bound = functools.partial(specialise(kernel, *parts, *arguments), *parts)
            setattr(bandit, name, bound)
            return bound(*arguments)

        return call

    def _call(self, kernel: Callable[..., Any], chooser: kernels.Chooser, *arguments: Any) -> Any:
        if kernel not in self._kernels:
            self._kernels[kernel] = specialise(kernel, self._policy, chooser, *arguments)
        return self._kernels[kernel](self._policy, chooser, *arguments)

    def _chooser_for(self, among: Iterable[Arm] | None) -> kernels.Chooser:
        if among is None:
            return self._chooser
        context, _, scratch, stream, floor = self._chooser
        eligible = self._roster.eligible(among)
        return kernels.Chooser(context, eligible, scratch[: len(eligible)], stream, floor)

    def _named(self, arms: np.ndarray[Any, Any]) -> list[Arm]:
        return list(map(self._roster.names.__getitem__, arms.tolist()))
