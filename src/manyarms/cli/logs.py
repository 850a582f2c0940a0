"""What `evaluate` and `learn` share: the options that describe a log, and the way a result is shown."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from manyarms.cli.analyze import Names
from manyarms.cli.output import print_json
from manyarms.core.errors import InputError, brief

if TYPE_CHECKING:
    from manyarms.api.evaluate import Evaluation


@Parameter(name="*")
@dataclass(frozen=True)
class LogOptions:
    """How to read a log.

    Parameters
    ----------
    arm
        The column of the arms that were shown.
    reward
        The column of rewards.
    probability
        The column of the shown arm's probability, or one number, such as 1/3, for an even split.
    context
        A column known before the decision. Repeat it, or separate columns with commas.
    level
        The chance that an interval misses.
    seed
        For the rows that are replayed or held out.
    empty_is_zero
        Take an empty reward as 0.
    format
        table, cb, cb_adf or dsjson. By default the content decides.
    sheet
        The sheet of a workbook; the largest by default.
    decimal
        The decimal mark, where the file leaves it open.
    """

    arm: str = "arm"
    reward: str = "reward"
    probability: str = "probability"
    context: Annotated[Names, Parameter(consume_multiple=True)] = ()
    level: float = 0.05
    seed: int = 0
    empty_is_zero: bool = False
    format: str | None = None
    sheet: str | None = None
    decimal: str | None = None

    def arguments(self) -> dict[str, Any]:
        context = [name.strip() for names in self.context for name in names.split(",") if name.strip()]
        return vars(self) | {"context": context if self.context else None}


def read_algorithm(text: str) -> Any:
    """From an id, with any settings after a colon: `epsilon-greedy:epsilon=0.05,anneal=true`."""
    import manyarms.algorithms  # noqa: F401  (registers the built-in ids)
    from manyarms.core.policy import Algorithm

    name, _, rest = text.partition(":")
    settings = [part.partition("=") for part in rest.split(",") if part.strip()]
    if not all(mark for _, mark, _ in settings):
        raise InputError(
            f"an algorithm should be like ucb1 or epsilon-greedy:epsilon=0.05, not {brief(text)}"
        )
    return Algorithm.named(name.strip())(
        **{key.strip(): _setting(value.strip()) for key, _, value in settings}
    )


def _setting(text: str) -> Any:
    import json

    try:
        return json.loads(text)
    except ValueError:
        return text


def report_path(out: Path | None, name: str, *inputs: str | Path) -> Path:
    report = Path("out", name) if out is None else out if out.suffix in (".html", ".htm") else out / name
    refuse_overwriting(report, "--out", *inputs)
    return report


def refuse_overwriting(path: Path, option: str, *inputs: str | Path) -> None:
    for other in inputs:
        if path.resolve() == Path(other).resolve():
            raise InputError(f"that would overwrite {other}; choose another {option}")


def show(evaluation: "Evaluation", report: Path, asked: bool, as_json: bool) -> None:
    if asked or not as_json:
        evaluation.report(report)
    if as_json:
        print_json(evaluation.to_dict())
    else:
        from manyarms.report.evaluation import print_summary

        print_summary(evaluation.to_dict())
        print(f"Report: {report.resolve()}")
