"""A simulation's results, for people."""

from collections.abc import Sequence

from manyarms.simulation.results import ExperimentResult


def render_report(results: Sequence[ExperimentResult]) -> str:
    raise NotImplementedError


def render_summary(results: Sequence[ExperimentResult]) -> str:
    raise NotImplementedError


def print_summary(results: Sequence[ExperimentResult]) -> None:
    raise NotImplementedError
