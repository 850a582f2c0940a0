"""The log of decisions."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from manyarms.core.arrays import Floats, Integers
from manyarms.store.contract import Connection
from manyarms.store.schema import splits, trials
from manyarms.store.sql import OneOf, given

PAGE = 50_000
_PER_UNIT = 64
_END = 2**63 - 1


class Trial(NamedTuple):
    """A row of the log. One that is `held` was assigned ahead of time, and is not yet a trial.

    Its exposure adds a copy that is, and each then has the other's id as its `link`.
    """

    id: int
    run: int
    time: float
    unit: int | None  # A keyed hash.
    token: int  # The random half of the decision's id; 0 once erased.
    arm: int
    probability: float
    split: int  # Every eligible arm's probability; 0 in the holdout.
    holdout: int
    held: int
    link: int
    earned: str  # JSON, or empty. The rewards' log has the same figures.
    context: str
    unit_text: str
    chances: bytes  # Where they depended on the context: its own probabilities, for the split's arms.
    position: int  # In a ranking, from 1; otherwise 0.
    candidate: str  # JSON, if the arm came with the request: its name and features. `arm` is then 0.


_c = trials.c
_IN_RANGE = (_c.run == given("run"), _c.id > given("after"), _c.id <= given("through"))
_ADD, _ADD_SPLIT = trials.insert(), splits.insert()
_BY_ID = sa.select(trials).where(_c.id == given("id"))
_OF_UNITS = sa.select(trials).where(
    OneOf(_c.unit, given("units")), _c.run == given("run"), _c.id > given("after")
)
_OF_UNIT = (
    sa.select(trials)
    .where(_c.unit == given("unit"), _c.run <= given("run"), _c.time <= given("time"))
    .order_by(_c.run.desc(), _c.id.desc())
    .limit(_PER_UNIT)
)
_SET_EARNED = trials.update().values(earned=given("new")).where(_c.id == given("trial"))
_SET_LINK = trials.update().values(link=given("new")).where(_c.id == given("trial"))
_LAST = sa.select(sa.func.max(_c.id)).where(*_IN_RANGE)
_FIRST_SINCE = sa.select(_c.id).where(*_IN_RANGE, _c.time > given("time")).order_by(_c.id).limit(1)
_SPLITS = sa.select(splits.c.id, splits.c.arms, splits.c.probabilities).where(
    OneOf(splits.c.id, given("ids"))
)


def add(connection: Connection, rows: Iterable[Sequence[Any]]) -> None:
    connection.many(_ADD, rows)


def by_id(connection: Connection, number: int) -> Trial | None:
    row = connection.one(_BY_ID, id=number)
    return row and Trial._make(row)


def of_units(connection: Connection, run: int, units: list[int], after: int) -> list[Trial]:
    """These units' rows in one run, oldest first."""
    return sorted(map(Trial._make, connection.all(_OF_UNITS, units=str(units), run=run, after=after)))


def of_unit(connection: Connection, unit: int, until: float) -> dict[int, list[Trial]]:
    """A unit's latest rows in each run, newest first. A long history is skipped, not read."""
    found: dict[int, list[Trial]] = {}
    run = _END
    while True:
        rows = connection.all(_OF_UNIT, unit=unit, run=run, time=until)
        for trial in map(Trial._make, rows):
            found.setdefault(trial.run, []).append(trial)
        if len(rows) < _PER_UNIT:
            return found
        run = rows[-1][1]
        if len(found[run]) == _PER_UNIT:
            run -= 1
        else:
            del found[run]


def set_earned(connection: Connection, earned: dict[int, str]) -> None:
    connection.many(_SET_EARNED, [(text, number) for number, text in earned.items()])


def set_link(connection: Connection, number: int, link: int) -> None:
    connection.run(_SET_LINK, trial=number, new=link)


def last(connection: Connection, run: int, through: int = _END) -> int:
    return connection.one(_LAST, run=run, after=0, through=through)[0] or 0


def last_until(connection: Connection, run: int, after: int, time: float) -> int:
    """The end of the unbroken stretch of rows, from `after` on, that began no later than `time`."""
    end = last(connection, run)
    later = connection.one(_FIRST_SINCE, run=run, after=after, through=end, time=time)
    return max(after, last(connection, run, later[0] - 1) if later else end)


class Pages:
    """Reads some columns of a stretch of a run's trials, a page at a time. The first column is the id."""

    def __init__(self, *columns: str) -> None:
        chosen = sa.select(_c.id, *(_c[column] for column in columns))
        self._statement = chosen.where(*_IN_RANGE, _c.held == 0).order_by(_c.id).limit(given("page"))

    def __call__(self, connection: Connection, run: int, after: int, through: int) -> Iterator[list[Any]]:
        while after < through and (
            rows := connection.all(self._statement, run=run, after=after, through=through, page=PAGE)
        ):
            yield rows
            after = rows[-1][0]


def add_split(
    connection: Connection, number: int, run: int, time: float, model: int, arms: Any, probabilities: Any
) -> None:
    packed = np.asarray(arms, "<u4").tobytes(), np.asarray(probabilities, "<f8").tobytes()
    connection.many(_ADD_SPLIT, [(number, run, time, model, *packed)])


def read_splits(connection: Connection, numbers: Iterable[int]) -> dict[int, tuple[Integers, Floats]]:
    """Each split's eligible arms, and their probabilities."""
    return {
        number: (np.frombuffer(arms, "<u4").astype(np.int64), np.frombuffer(probabilities, "<f8"))
        for number, arms, probabilities in connection.all(_SPLITS, ids=json.dumps(list(numbers)))
    }
