"""A log's arms: their names, their order and their intended shares."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from manyarms.analysis.request import Request
from manyarms.core.arrays import Floats, Integers
from manyarms.core.errors import InputError, brief, suggest
from manyarms.core.names import Arm, arm_name
from manyarms.inference.health import Notice, notice
from manyarms.tables import Column, Table

MOST_ARMS = 100_000

_CHANCE = "probability_"
_CONTROL = re.compile(r"(?i)control|baseline|original|default|holdout")


@dataclass(frozen=True)
class LoggedArms:
    names: list[Arm]
    spelling: Column  # Which spelling of an arm each row has.
    numbers: Integers  # Each spelling's arm.
    chance_columns: list[str]  # Every arm's probability, if the log has them.
    shares: Floats | None  # The intended split, if one was given.

    def number(self, name: Arm, role: str) -> int:
        return _place([str(each) for each in self.names], name, role)


def read_arms(table: Table, request: Request) -> LoggedArms:
    spellings, column = table.numbered(table.text(request.arm), MOST_ARMS)
    chances = {name.removeprefix(_CHANCE): name for name in table.columns if name.startswith(_CHANCE)}
    if not chances.keys() >= set(spellings) or request.count or isinstance(request.probability, Real):
        chances = {}
    seen = spellings if chances else list(map(tidy, spellings))
    names = list(chances) or sorted(set(seen), key=arm_order)
    if request.control is not None:
        names.insert(0, names.pop(_place(names, request.control, "control")))
    shares = _shares(request, names)
    names += [name for name in shares if name not in set(seen) and name not in chances]
    places, whole = {name: place for place, name in enumerate(names)}, table.holds_whole_numbers(request.arm)
    return LoggedArms(
        names=[
            arm_name(int(name) if whole and re.fullmatch(r"-?\d{1,18}", name) else name) for name in names
        ],
        spelling=column,
        numbers=np.array([places[name] for name in seen], dtype=np.int64),
        chance_columns=[chances[name] for name in names] if chances and len(chances) == len(names) else [],
        shares=np.array([shares[name] for name in names]) / sum(shares.values()) if shares else None,
    )


def similar_names(names: Iterable[Arm]) -> list[Notice]:
    first_spelled: dict[str, Arm] = {}
    for name in names:
        key = " ".join(unicodedata.normalize("NFKC", str(name)).casefold().rstrip(".").split())
        if (other := first_spelled.setdefault(key, name)) != name:
            message = (
                f"{brief(other)} and {brief(name)} count as two arms. If they are one, spell them alike."
            )
            return [notice("similar-arms", message)]
    return []


def tidy(name: Arm) -> str:
    """Without the differences that nobody can see."""
    return unicodedata.normalize("NFC", str(name).strip())


def arm_order(name: str) -> tuple[bool, list[str]]:
    """The control first, and arm 2 before arm 10."""
    return not _CONTROL.match(name), [
        re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()),
        name,
    ]


def _place(names: Sequence[str], name: Arm, role: str) -> int:
    for spelling in (str(name), tidy(name)):
        if spelling in names:
            return names.index(spelling)
    raise InputError(f"{role} names {brief(name)}, which is no arm of the log; {suggest(name, names)}")


def _shares(request: Request, names: list[str]) -> dict[str, float]:
    split, chance = request.split, request.probability
    if isinstance(chance, Real):
        if not 1 / MOST_ARMS <= chance <= 1 or round(1 / chance) < len(names):
            raise InputError(
                f"a probability of {chance} does not fit an even split over the log's {len(names):,} arms; "
                "name a column of probabilities, or give the split"
            )
        split = [1.0] * round(1 / chance) if split is None else split
    if split is None:
        return {}
    if isinstance(split, str):
        split = _parsed(split, len(names))
    if isinstance(split, Mapping):
        shares = {str(name) if str(name) in names else tidy(name): share for name, share in split.items()}
    elif isinstance(split, Iterable):
        unseen = (f"(arm {place + 1}, not in the log)" for place in range(len(names), len(split)))
        shares = dict(zip([*names, *unseen], split, strict=False))
    else:
        raise InputError(f"split should be 'even', a list of shares or a share per arm, not {brief(split)}")
    if missing := [name for name in names if name not in shares]:
        raise InputError(f"the split gives no share to the arm {brief(missing[0])}")
    if not all(isinstance(share, Real) and 0 <= share < math.inf for share in shares.values()) or not any(
        shares.values()
    ):
        raise InputError(f"the split's shares should be positive numbers, not {brief(request.split)}")
    return shares


def _parsed(text: str, arms: int) -> list[float] | dict[Arm, float]:
    if text.strip().lower() in ("even", "equal", "uniform"):
        return [1.0] * arms
    try:
        if "=" not in text:
            return [float(share.strip(" %")) for share in re.split("[,/:]", text)]
        parts = (part.rpartition("=") for part in text.split(","))
        return {name: float(share.strip(" %")) for name, _, share in parts}
    except ValueError:
        raise InputError(f"split should be like even, 90/10 or red=90,blue=10, not {brief(text)}") from None
