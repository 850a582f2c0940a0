"""`manyarms analyze`."""

import contextlib
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from manyarms.cli.output import AsJson, print_json
from manyarms.core.errors import InputError

Names = Annotated[tuple[str, ...], Parameter(show_default=False)]

_REPORT = Path("out", "analysis.html")


def analyze(
    log: str,
    *,
    arm: str = "arm",
    reward: str = "reward",
    probability: str | None = None,
    period: str | None = None,
    count: str | None = None,
    split: str | None = None,
    squares: str | None = None,
    metrics: Annotated[Names, Parameter(name="--metric")] = (),
    control: str | None = None,
    among: Names = (),
    same: Names = (),
    level: float = 0.05,
    margin: float = 0.05,
    health_level: float = 0.01,
    empty_is_zero: bool = False,
    sheet: str | None = None,
    decimal: str | None = None,
    day_first: Annotated[bool | None, Parameter(negative="--no-day-first")] = None,
    out: Path | None = None,
    as_json: AsJson = False,
) -> None:
    """Say who won an experiment and whether its data is sound, and write a report.

    Parameters
    ----------
    log
        CSV, TSV, Excel, JSON Lines or Parquet, with a row per trial or per total.
    arm
        The column of arms.
    reward
        The column of rewards.
    probability
        The column of the chosen arm's probability, or one number for an even split.
    period
        The column of periods or times. One named like a time is used unasked.
    count
        For totals: the column of trials. The reward is then their sum.
    split
        The intended fixed split, to check: even, 90/10 or red=90,blue=10.
    squares
        For totals of money: the column with the sum of each trial's squared reward.
    metrics
        Another column to judge. Repeat it for more.
    control
        The arm to compare against.
    among
        An arm that is still in play. Repeat it; the others cannot win and need not be beaten.
    same
        An arm that is a copy of another, for an A/A test. Give it once for each copy.
    level
        The chance of ever calling a false winner.
    margin
        The lift that is too small to be worth waiting for.
    health_level
        The chance of a false alarm from each health check.
    empty_is_zero
        Take an empty reward as 0.
    sheet
        The sheet of a workbook; the largest by default.
    decimal
        The decimal mark, where the file leaves it open.
    day_first
        Whether 01/02/2026 is in February, where the file leaves it open.
    out
        The report's file, or a folder for it. By default out/analysis.html, and none with --json.
    """
    from manyarms.api.analyze import analyze

    report = _REPORT if out is None else out if out.suffix in (".html", ".htm") else out / _REPORT.name
    if report.resolve() == Path(log).resolve():
        raise InputError(f"the report would overwrite the log {log}; choose another --out")
    chance: str | float | None = probability
    with contextlib.suppress(TypeError, ValueError):
        chance = float(probability)  # type: ignore[arg-type]
    analysis = analyze(
        *(log, arm, reward, chance, period, count, split),
        squares=squares,
        metrics=metrics,
        control=control,
        among=among or None,
        same=same,
        level=level,
        margin=margin,
        health_level=health_level,
        empty_is_zero=empty_is_zero,
        sheet=sheet,
        decimal=decimal,
        day_first=day_first,
    )
    if out is not None or not as_json:
        analysis.report(report)
    if as_json:
        print_json(analysis.to_dict())
    else:
        from manyarms.report.analysis import print_summary

        print_summary(analysis.findings)
        print(f"Report: {report.resolve()}")
