"""The store's small tables: its counters, its settings and the digests of its keys."""

from dataclasses import dataclass
from typing import NamedTuple

import sqlalchemy as sa

from manyarms.store.contract import Connection
from manyarms.store.schema import counters, keys, settings
from manyarms.store.sql import delete_where, given

_COUNTERS = sa.select(counters)
_SET_COUNTERS = counters.update().values({column: given(f"new_{column}") for column in counters.c.keys()})  # noqa: SIM118
_SETTING = sa.select(settings.c.value).where(settings.c.name == given("name"))
_DROP_SETTING, _ADD_SETTING = delete_where(settings, "name"), settings.insert()
_KEYS, _DROP_KEYS, _ADD_KEY = sa.select(keys), keys.delete(), keys.insert()


@dataclass(slots=True)
class Counters:
    """The last number given to each kind of record. Readers watch `revision` and `published`."""

    trials: int
    splits: int
    rewards: int
    unattributed: int  # Rewards that matched no experiment.
    revision: int
    published: int

    def save(self, connection: Connection) -> None:
        row = (self.trials, self.splits, self.rewards, self.unattributed, self.revision, self.published)
        connection.many(_SET_COUNTERS, [row])


class Key(NamedTuple):
    digest: bytes
    role: str
    expires: float | None


def read_counters(connection: Connection) -> Counters:
    return Counters(*connection.one(_COUNTERS))


def next_revision(connection: Connection) -> int:
    found = read_counters(connection)
    found.revision += 1
    found.save(connection)
    return found.revision


def read_setting(connection: Connection, name: str) -> str:
    row = connection.one(_SETTING, name=name)
    return str(row[0]) if row else ""


def write_setting(connection: Connection, name: str, value: str) -> None:
    connection.run(_DROP_SETTING, name=name)
    connection.run(_ADD_SETTING, name=name, value=value)


def read_keys(connection: Connection) -> list[Key]:
    return [Key(*row) for row in connection.all(_KEYS)]


def write_keys(connection: Connection, rows: list[Key]) -> None:
    connection.run(_DROP_KEYS)
    connection.many(_ADD_KEY, rows)
    next_revision(connection)
