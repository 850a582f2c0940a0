"""Numbering a log's arms, however its columns spell them."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from manyarms.analysis.arms import arm_order, tidy
from manyarms.core.arrays import Integers
from manyarms.core.names import Arm, arm_name


def name_arms(spellings: Iterable[Arm], whole: bool) -> list[Arm]:
    names = sorted(set(map(tidy, spellings)), key=arm_order)
    return [arm_name(int(name) if whole and re.fullmatch(r"-?\d{1,18}", name) else name) for name in names]


def number_arms(spellings: Iterable[Arm], arms: Sequence[Arm]) -> Integers:
    """Each spelling's place among `arms`, or -1."""
    places = {str(name): place for place, name in enumerate(arms)}
    return np.array([places.get(tidy(name), -1) for name in spellings], dtype=np.int64)


def strangers(spellings: Sequence[Arm], arms: Sequence[Arm]) -> list[str]:
    return [str(spellings[place]) for place in np.flatnonzero(number_arms(spellings, arms) < 0).tolist()]
