"""Loading rewards or exposures from a file. Loading it again changes nothing that is learned."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from manyarms.core.errors import InputError, brief
from manyarms.core.rewards import DEFAULT_METRIC, LARGEST_VALUE, Status
from manyarms.live import lists
from manyarms.live.exposing import expose
from manyarms.live.journal import Journal
from manyarms.live.recorder import Recorder
from manyarms.live.requests import PastEvent, PastExposure
from manyarms.live.rewarding import rehearse, reward
from manyarms.tables import Column, Table

_TIME_NAMES = ("time", "timestamp", "date", "datetime", "event time", "occurred at")
_PRECISIONS = (86_400, 60, 1)


@dataclass(frozen=True)
class Columns:
    """The columns that the user named. The rest are found by their usual names."""

    decision: str | None = None
    unit: str | None = None
    value: str | None = None  # Or a number, for every row.
    id: str | None = None
    time: str | None = None


def ingest(
    recorder: Recorder,
    table: Table,
    named: Columns,
    experiment: str | None = None,
    metric: str | None = None,
    exposures: bool = False,
) -> dict[str, int]:
    """Count the rows by what became of them. Every row is checked before any is stored."""
    if experiment is not None:
        recorder.catalogue.plan(experiment)
    file = _Events(recorder, table, named, experiment, metric, exposures)
    if not exposures:
        file.rehearse()
    counts = Counter({status.name.lower(): 0 for status in Status})
    for rows, events in file.batches():
        if exposures:
            shown = [PastExposure(each.decision, each.unit, each.experiment, each.time) for each in events]
            replies = recorder.record(expose, shown)
        else:
            replies = recorder.record(reward, events)
        counts.update(reply["status"] for reply in file.checked(rows, replies))
    return {"rows": len(table), **counts, "silent": len(table) - counts.total()}


class _Events:
    def __init__(
        self,
        recorder: Recorder,
        table: Table,
        named: Columns,
        experiment: str | None,
        metric: str | None,
        exposures: bool,
    ) -> None:
        self._recorder, self._table, self._experiment, self._metric = recorder, table, experiment, metric
        self._by_decision, target = _target(table, named)
        if exposures and not self._by_decision and experiment is None:
            raise InputError("exposures by unit need --experiment")
        time = lists.choose(table, "time", named.time, *_TIME_NAMES)
        event = lists.choose(table, "id", named.id, "id", "event id", "order id", "transaction id")
        metrics = None if metric else table.first_of("metric")
        self._columns: dict[str, Column | None] = {
            "target": target,
            "metric": lists.identifiers(table, metrics, optional=True) if metrics else None,
            "id": lists.identifiers(table, event) if event and event != target.name else None,
            "time": table.time(time, optional=True) if time else None,
        }
        self._value = "(1.0::DOUBLE)" if exposures and named.value is None else self._read_value(named.value)
        self._precision = 0
        if times := self._columns["time"]:
            table.require(
                times, f"NOT {self._counts} OR isfinite(coalesce({times}, 'NaN'))", "an event needs a time"
            )
            whole = (
                f"SELECT bool_and({times} % {step} = 0) FROM rows WHERE {self._counts}"
                for step in _PRECISIONS
            )
            fits = (step for step, query in zip(_PRECISIONS, whole, strict=True) if table.query(query)[0][0])
            self._precision = next(fits, 0)
        self._digest = hashlib.blake2b(digest_size=16)

    @property
    def _counts(self) -> str:
        # A row with no value, or 0, is silence. It must not take the place of a later file's first event.
        return f"(coalesce({self._value}, 0) <> 0 AND isfinite({self._value}))"

    def rehearse(self) -> None:
        recorder, digest = self._recorder, self._digest.copy()
        can_tell_apart = self._columns["id"] or self._columns["time"]
        for rows, events in self.batches():
            for event in () if can_tell_apart else events:
                event.id = None  # So that a summed metric refuses it: next week's file may repeat this one.
            digest.update(msgspec.json.encode([(each.decision or each.unit, each.value) for each in events]))
            with recorder.connection.reading():
                journal = Journal(recorder.connection, recorder.catalogue, recorder.clock())
                self.checked(rows, rehearse(journal, events))
        self._digest = digest

    def batches(self) -> Iterator[tuple[list[int], list[PastEvent]]]:
        """Events in order of time. With no id, one is known by its time, or else by the whole file."""
        target, metric, event, time = (str(column or "NULL::DOUBLE") for column in self._columns.values())
        same = f"{target}, {metric}, {self._value}, {time}"
        query = (
            f"SELECT row, {same}, {event}, row_number() OVER (PARTITION BY {same} ORDER BY row) "
            f"FROM rows WHERE {self._counts} ORDER BY {f'{time}, ' if self._columns['time'] else ''}row"
        )
        for rows, *cells in self._table.stream(query, lists.BATCH_ROWS):
            yield (
                rows.tolist(),
                [self._event(*row) for row in zip(*(each.tolist() for each in cells), strict=True)],
            )

    def checked(self, rows: list[int], replies: list[Any]) -> list[Any]:
        for row, reply in zip(rows, replies, strict=True):
            if isinstance(reply, InputError):
                raise InputError(f"{self._table.label}, row {row}: {reply}")
        return replies

    def _event(
        self, target: str | None, metric: Any, value: float, time: float, event: Any, repeat: int
    ) -> PastEvent:
        when = time if self._columns["time"] else None
        if not self._columns["id"]:
            event = f"{self._digest.hexdigest() if when is None else when!r} {value!r} {repeat}"
        decision, unit = (target, None) if self._by_decision else (msgspec.UNSET, target)
        metric = metric if self._columns["metric"] else self._metric
        return PastEvent(decision, unit, self._experiment, value, metric, event, when, self._precision)

    def _read_value(self, named: str | None) -> str:
        table = self._table
        if named is not None and not table.first_of(named) and (number := _number(named)) is not None:
            return f"({number!r}::DOUBLE)"
        name = lists.choose(table, "value", named, "value", DEFAULT_METRIC, self._metric or DEFAULT_METRIC)
        if name is None:
            used = {column.name for column in self._columns.values() if column}
            if unused := [column for column in table.columns if column not in used]:
                raise InputError(
                    f"{table.label} has the columns {brief(unused)}; name the reward's with --value, "
                    "or pass --value 1 if each row is one conversion"
                )
            return "(1.0::DOUBLE)"
        values = table.number(name, optional=True)
        fits = f"coalesce(isnan({values}) OR abs({values}) <= {LARGEST_VALUE}, true)"
        table.require(values, fits, f"the limit is {LARGEST_VALUE:g}")
        return str(values)


def _target(table: Table, named: Columns) -> tuple[bool, Column]:
    """Whether the rows name decisions and not units, and the column that does."""
    if named.unit is None and (
        name := lists.choose(table, "decision", named.decision, "decision", "decision id")
    ):
        return True, lists.identifiers(table, name, optional=True)
    column = lists.unit_column(table, named.unit)
    [(are_decisions,)] = table.query(
        f"SELECT bool_and(regexp_full_match({column}, 'd[0-9a-f]{{32}}')) FROM rows"
    )
    return bool(are_decisions) and named.unit is None, column


def _number(text: str) -> float | None:
    try:
        return float(text) if math.fabs(float(text)) <= LARGEST_VALUE else None
    except ValueError:
        return None
