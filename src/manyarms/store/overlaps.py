"""Where a stretch of one run's trials meets other runs, through the index by unit."""

import sqlalchemy as sa

from manyarms.store.contract import Connection
from manyarms.store.schema import trials
from manyarms.store.sql import given

_own, _other = trials.c, trials.alias("other").c
_IN_RANGE = (_own.run == given("run"), _own.id >= given("first"), _own.id <= given("last"))
_RUNS = sa.select(_other.run).distinct().where(_other.unit.in_(sa.select(_own.unit).where(*_IN_RANGE)))
_OF_UNIT = (
    _other.unit == _own.unit,
    _other.run == given("other"),
    _other.held == 0,
    _other.candidate == "",
    _other.position <= 1,
)
_BEFORE = (
    sa.select(sa.case((_other.time + given("lasts") > _own.time, _other.arm)))
    .where(*_OF_UNIT, _other.id < _own.id)
    .order_by(_other.id.desc())
)
_AFTER = (
    sa.select(sa.case((_own.time + given("window") > _other.time, _other.arm)))
    .where(*_OF_UNIT, _other.id > _own.id)
    .order_by(_other.id)
)
_ARMS = sa.select(
    _own.id, sa.func.coalesce(*(each.limit(1).scalar_subquery() for each in (_BEFORE, _AFTER)), -1)
).where(*_IN_RANGE)


def runs_met(connection: Connection, run: int, first: int, last: int) -> list[int]:
    return sorted(met for (met,) in connection.all(_RUNS, run=run, first=first, last=last) if met != run)


def arms_in(
    connection: Connection, run: int, first: int, last: int, window: float, other: int, lasts: float
) -> dict[int, int]:
    """For each trial, the arm that its unit held in the other run, or was given within the window; or -1."""
    return dict(
        connection.all(_ARMS, run=run, first=first, last=last, window=window, other=other, lasts=lasts)
    )
