"""Cutting a log into periods, inside which all arms met the same audience."""

import contextlib
import datetime
import math
import re
from dataclasses import dataclass, field

import numpy as np

from manyarms.core.errors import InputError, brief
from manyarms.tables import Column, Table

DAY = 86400

_PERIOD_NAMES = ("period", "batch")
_TIME_NAMES = (
    *("timestamp", "datetime", "time", "ts", "event_time", "event_timestamp", "created_at", "assigned_at"),
    *("date", "event_date", "day", "week", "month", "hour", "step"),
)
_TIME_ENDING = re.compile(r"(?i)(date|datum|time|timestamp|[_ ]at)$")
_WIDTHS = {1: "second", 60: "minute", 600: "ten minutes", 3600: "hour", 6 * 3600: "six hours", DAY: "day"}
# Shorter periods follow trends more closely, and compare little once most arms are missing from each.
_TRIALS_PER_ARM, _FEWEST_TRIALS_PER_ARM = 50, 2
_MOST_CELLS = 200_000


@dataclass(frozen=True)
class Clock:
    key: str = "0.0::DOUBLE"  # SQL for a number that names a row's period, and grows with time.
    unit: str = ""  # Such as "each hour of 'time'"; empty where the log is one period.
    is_time: bool = False
    labels: list[str] = field(default_factory=list)

    def label(self, key: float) -> str | float:
        if self.is_time and 0 <= key < 1e11:
            return datetime.datetime.fromtimestamp(key, datetime.UTC).isoformat().replace("+00:00", "Z")
        return self.labels[int(key)] if self.labels else int(key) if key.is_integer() else key


def read_clock(table: Table, given: str | None, taken: list[str], trials: float, arms: int) -> Clock:
    """By the column `given`, or else by one that is named or typed like a time and not `taken`."""
    if given is not None:
        return _clock(table, table.find(given), trials, arms, is_period=True)
    named = (table.first_of(name) for name in (*_PERIOD_NAMES, *_TIME_NAMES))
    for name in named:
        if name is not None and name not in taken and not _is_duration(table, name):
            return _clock(table, name, trials, arms, is_period=name == table.first_of(*_PERIOD_NAMES))
    alike = (name for name in table.columns if _TIME_ENDING.search(name))
    for name in (name for name in (*table.time_columns(), *alike) if name not in taken):
        # One with gaps, such as the time of a purchase, came after the trial began.
        with contextlib.suppress(InputError):
            return _clock(table, table.time(name).name, trials, arms, is_period=False)
    return Clock()


def row_clock(table: Table, arm: Column, probability: Column, reward: str, arms: int) -> Clock:
    """Stretches of rows, for a log with moving probabilities and no time, unless it has been sorted.

    Weighting by probability is sound either way, and far more precise where the weights are alike.
    """
    if not table.query(f"SELECT 1 FROM rows GROUP BY {arm} HAVING max({probability}) > min({probability})"):
        return Clock()
    rises, falls, rows = np.zeros(3), np.zeros(3), 0
    for batch in table.stream(f"SELECT {arm}, {probability}, {reward} FROM rows"):
        steps = np.diff(batch, axis=1)
        rises, falls, rows = (
            rises + (steps > 0).sum(axis=1),
            falls + (steps < 0).sum(axis=1),
            rows + len(batch[0]),
        )
    if (np.minimum(rises, falls) <= arms).any():
        return Clock()
    size = max(2 * _TRIALS_PER_ARM * arms, rows * arms // _MOST_CELLS)
    return Clock(f"((row - 1) // {size} * {size} + 1)::DOUBLE", f"each {size:,} rows")


def _is_duration(table: Table, name: str) -> bool:
    """A `time` in no order that is no date is something measured, such as time on the page."""
    if name != table.first_of("time") or name in table.time_columns():
        return False
    with contextlib.suppress(InputError):
        table.time(name)
        return False
    with contextlib.suppress(InputError):
        return longest_step_back(table, table.number(name, optional=True)) > 0
    return False


def longest_step_back(table: Table, column: Column) -> float:
    longest, latest = 0.0, -math.inf
    for (values,) in table.batches(column):
        longest = max(longest, latest - values[0], (values[:-1] - values[1:]).max(initial=0))
        latest = values[-1]
    return float(longest)


def _clock(table: Table, name: str, trials: float, arms: int, is_period: bool) -> Clock:
    most = min(trials / (_FEWEST_TRIALS_PER_ARM * arms), 10 * _MOST_CELLS / arms)
    try:
        column = table.time(name)
    except InputError as no_time:
        try:
            column = table.number(name)
        except InputError:
            if _distinct(table, table.text(name)) > max(min(most, 50_000), 10):
                raise no_time from None
            labels, places = table.numbered(table.text(name))
            return Clock(f"{places}::DOUBLE", f"each value of {brief(name)}", labels=labels)
    is_time, wanted = column.kind == "time", max(min(trials / _TRIALS_PER_ARM, _MOST_CELLS) / arms, 1)
    [(span, distinct)] = table.query(
        f"SELECT max({column}) - min({column}), approx_count_distinct({column}) FROM rows"
    )
    if distinct <= (max(most, 10) if is_period else max(wanted, min(most, 1000))):
        return Clock(str(column), f"each value of {brief(name)}", is_time)
    if is_time:
        width = next((width for width in _WIDTHS if span / width <= wanted), DAY)
        return Clock(f"floor({column} / {width}) * {width}", f"each {_WIDTHS[width]} of {brief(name)}", True)
    step = 10.0 ** math.ceil(math.log10(span / wanted))
    return Clock(f"floor({column} / {step:e}) * {step:e}", f"each stretch of {step:,.12g} in {brief(name)}")


def _distinct(table: Table, column: Column) -> int:
    return int(table.query(f"SELECT approx_count_distinct({column}) FROM rows")[0][0])
