"""Taking things out of the log."""

from typing import Any

import sqlalchemy as sa

from manyarms.store.contract import Connection
from manyarms.store.schema import rewards, runs, splits, trials, updates
from manyarms.store.sql import given

_CHUNK = 500  # Rows per transaction, so that requests are not kept waiting.

_t, _r = trials.c, rewards.c
_ERASE_TRIALS = (
    trials.update()
    .values(unit=None, token=0, context="", unit_text="")
    .where(_t.unit == given("key"))
    .returning(_t.id)
)
_ERASE_REWARDS = rewards.update().values(owner=None, event=0).where(_r.owner == given("key")).returning(_r.id)
_RUNS = sa.select(runs.c.id)
_STRIP = (
    trials.update()
    .values(context="", unit_text="")
    .where(_t.run == given("of"), _t.id > given("after"), _t.id <= given("through"))
)


def erase_unit(connection: Connection, unit: int) -> int:
    """Cut every tie between a unit and its rows. Gives the number of decisions that were its."""
    connection.run(_ERASE_REWARDS, key=unit)
    return len(connection.all(_ERASE_TRIALS, key=unit))


def all_runs(connection: Connection) -> list[int]:
    return [run for (run,) in connection.all(_RUNS)]


def strip(connection: Connection, run: int, after: int, through: int) -> None:
    connection.run(_STRIP, of=run, after=after, through=through)


class Oldest:
    """The start of a run's rows in one table."""

    def __init__(self, table: sa.Table, order: str) -> None:
        number: Any = table.c[order]
        inside = (table.c.run == given("run"), number > given("after"), number <= given("through"))
        self._first = sa.select(number, table.c.time).where(*inside).order_by(number).limit(_CHUNK)
        self._delete = table.delete().where(*inside)

    def chunk(self, connection: Connection, run: int, after: int, through: int, before: float) -> int:
        """The end of the next few rows that are all older than `before`; `after` if there are none."""
        for number, time in connection.all(self._first, run=run, after=after, through=through):
            if time >= before:
                break
            after = number
        return after

    def delete(self, connection: Connection, run: int, through: int) -> None:
        connection.run(self._delete, run=run, after=0, through=through)


TRIALS, REWARDS = Oldest(trials, "id"), Oldest(rewards, "id")
SPLITS, UPDATES = Oldest(splits, "id"), Oldest(updates, "number")
