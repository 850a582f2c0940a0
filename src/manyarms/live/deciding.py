"""Decisions. They are made under the write lock, so two requests for a new unit cannot both start a trial."""

from bisect import bisect
from collections.abc import Sequence
from typing import Any

from manyarms.core.errors import InputError
from manyarms.live.crawlers import is_crawler
from manyarms.live.errors import ForbiddenError
from manyarms.live.identity import share
from manyarms.live.journal import Journal, Reply, random_words
from manyarms.live.plan import Plan
from manyarms.live.requests import Ask, context_text
from manyarms.store import trials
from manyarms.store.trials import Trial

_TO_UNIT_INTERVAL = 2.0**-53


def decide(journal: Journal, asks: Sequence[Ask]) -> list[Reply | InputError]:
    places: dict[tuple[str | int, bool], list[int]] = {}
    for place, ask in enumerate(asks):
        places.setdefault((ask.experiment, ask.from_browser), []).append(place)
    replies: list[Any] = [None] * len(asks)
    for (experiment, from_browser), group in places.items():
        answers: list[Any]
        try:
            plan = journal.catalogue.plan(str(experiment), hint=not from_browser)
            if from_browser and not plan.serving.browser:
                raise ForbiddenError(
                    "the browser key needs config.serving.browser to be set on this experiment"
                )
        except InputError as error:
            answers = [error] * len(group)
        else:
            answers = _Decider(journal, plan).answer([asks[place] for place in group])
        for place, answer in zip(group, answers, strict=True):
            if from_browser and isinstance(answer, dict):
                del answer["probability"]
            replies[place] = answer
    return replies


class _Decider:
    def __init__(self, journal: Journal, plan: Plan) -> None:
        self._journal, self._plan, self._identity = journal, plan, journal.catalogue.identity
        self._allocation = journal.catalogue.allocation(plan)
        self._halt = plan.halt(journal.now)
        self._sticky, self._traffic, self._holdout = (
            plan.serving.sticky,
            plan.serving.traffic,
            plan.serving.holdout,
        )
        self._earlier: dict[int | None, list[Any]] = {}
        self._rows: list[tuple[Any, ...]] = []
        self._usual = self._allocation.split(plan.active)

    def answer(self, asks: list[Ask]) -> list[Reply | InputError]:
        hashed, journal = self._identity.unit, self._journal
        keys = [None if ask.unit is None else hashed(str(ask.unit)) for ask in asks]
        if self._sticky and not self._halt:
            after = 0 if self._sticky == "forever" else journal.sealed(self._plan.run)
            units = [key for key in keys if key is not None]
            for trial in trials.of_units(journal.connection, self._plan.run, units, after):
                self._earlier.setdefault(trial.unit, []).append(trial)
        words = iter(random_words(2 * len(asks)))
        replies: list[Reply | InputError] = []
        for ask, key, token, chance in zip(asks, keys, words, words, strict=True):
            try:
                replies.append(self._answer(ask, key, token >> 1 or 1, (chance >> 11) * _TO_UNIT_INTERVAL))
            except InputError as error:
                replies.append(error)
        self._flush()
        return replies

    def _answer(self, ask: Ask, key: int | None, token: int, chance: float) -> Reply:
        plan, journal = self._plan, self._journal
        if ask.from_browser and (ask.among is not None or ask.await_exposure):
            raise ForbiddenError("the browser key cannot pass among or await_exposure")
        context = "" if ask.context is None else context_text(ask.context)
        if ask.force is not None:
            return self._without_trial(self._forced(ask), "forced")
        if key is None and (self._sticky or self._traffic < 1.0 or self._holdout):
            raise InputError(
                "unit: this is required, since the experiment is sticky or takes a share of units"
            )
        eligible = plan.active if ask.among is None else self._among(ask.among)
        if self._halt:
            arm = (
                plan.chosen if plan.chosen is not None and plan.chosen in eligible else self._first(eligible)
            )
            return self._without_trial(arm, self._halt)
        if ask.user_agent and is_crawler(ask.user_agent):
            return self._without_trial(self._first(eligible), "crawler")
        if key in self._earlier and (trial := self._standing(key, eligible, ask.await_exposure)):
            row = trial.link if trial.link and not trial.held else trial.id
            return self._reply(self._identity.decision(row, trial.token), trial.arm, trial.probability)
        if self._traffic < 1.0 and share("traffic", plan.id, str(ask.unit)) >= self._traffic:
            return self._without_trial(self._first(eligible), "outside-traffic")

        if self._holdout and share("holdout", plan.id, str(ask.unit)) < self._holdout:
            arm, probability, stored = self._first(eligible), 1.0, 0
        else:
            split = self._usual if ask.among is None else self._allocation.split(eligible)
            place = bisect(split.edges, chance)
            arm, probability, stored = (
                eligible[place],
                split.probabilities[place],
                journal.store(split, plan.run),
            )
        number = journal.counters.trials = journal.counters.trials + 1
        text = str(ask.unit) if key is not None and journal.catalogue.keeps_unit_ids else ""
        # A plain tuple of a Trial's fields, with whole numbers for flags: the driver is slower with others.
        fields = (
            *(number, plan.run, journal.now, key, token, arm, probability),
            *(stored, 0 if stored else 1, 1 if ask.await_exposure else 0, 0, "", context, text),
        )
        self._rows.append(fields)
        if self._sticky:
            self._earlier.setdefault(key, []).append(fields)
        return self._reply(self._identity.decision(number, token), arm, probability)

    def _standing(self, key: int | None, eligible: tuple[int, ...], ahead: bool) -> Trial | None:
        """The unit's latest decision that still holds. Being given it now counts as its exposure."""
        journal = self._journal
        for trial in map(Trial._make, reversed(self._earlier[key])):
            holds = self._sticky == "forever" or journal.is_open(self._plan, trial, journal.now)
            if holds and trial.arm in eligible and not (trial.held and trial.link):
                if trial.held and not ahead:
                    self._flush()
                    trial = journal.expose(trial, journal.now)
                    self._earlier[key].append(trial)
                return trial
        return None

    def _among(self, names: list[str | int]) -> tuple[int, ...]:
        eligible = tuple(sorted({self._plan.number(name) for name in names}.intersection(self._plan.active)))
        if not eligible:
            raise InputError("among: every one of these arms is paused or retired")
        return eligible

    def _forced(self, ask: Ask) -> int:
        if ask.from_browser and self._plan.numbers.get(str(ask.force)) not in self._plan.active:
            raise ForbiddenError("the browser key can force only an arm that is in play")
        return self._plan.number(ask.force)

    def _first(self, eligible: tuple[int, ...]) -> int:
        return next(arm for arm in self._plan.in_play if arm in eligible)

    def _reply(self, decision: str | None, arm: int, probability: float) -> Reply:
        shown = self._plan.roster[arm]
        return {"decision": decision, "arm": shown.name, "value": shown.value, "probability": probability}

    def _without_trial(self, arm: int, reason: str) -> Reply:
        return self._reply(None, arm, 1.0) | {"reason": reason}

    def _flush(self) -> None:
        if self._rows:
            trials.add(self._journal.connection, self._rows)
            self._rows, self._journal.has_written = [], True
