"""Results by segment, and other experiments that meet the same units."""

from collections.abc import Mapping
from typing import Any

from manyarms.report.tables import Table


def segments(status: Mapping[str, Any]) -> Table | None:
    return None


def overlaps(status: Mapping[str, Any]) -> Table | None:
    return None
