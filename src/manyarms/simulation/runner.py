"""Spreading shares of a simulation over threads, with progress and a way to stop."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple, Protocol

import numpy as np

from manyarms.core.arrays import Integers
from manyarms.core.jit import on_compile
from manyarms.core.policy import Algorithm
from manyarms.simulation.calls import Calls
from manyarms.simulation.loop import STEPS_DONE, STOP, Tally
from manyarms.simulation.outcome import Outcome
from manyarms.simulation.scenario import Scenario
from manyarms.simulation.share import Share
from manyarms.worlds.census import Census

MOST_JOBS = 1024

# How runs are grouped decides how sums round, so it depends on the file alone and never on the threads.
_MOST_SHARES = 256
_LEAST_WORK_IN_SHARE = 30_000_000  # Steps × (arms + 10): tens of milliseconds.
_COST_OF_CONTEXT = 30
_SECONDS_BETWEEN_REPORTS = 0.1
# A row per cache line, so that threads reporting progress do not slow each other.
_CONTROL_WORDS = 16


class Watcher(Protocol):
    def compiling(self, algorithm: Algorithm) -> None: ...
    def progress(self, steps_done: int, steps: int) -> None: ...


class Job(NamedTuple):
    """All the runs of one setting."""

    scenario: Scenario
    algorithm: Algorithm
    first_run: int = 0

    def shares(self) -> Iterator[Share]:
        runs = self.scenario.runs
        work = self.scenario.trials * (len(self.scenario.experiment.arms) + 10)
        work *= _COST_OF_CONTEXT if self.scenario.personalises(self.algorithm) else 1
        size = max(math.ceil(runs / _MOST_SHARES), _LEAST_WORK_IN_SHARE // work)
        for first in range(0, runs, size):
            yield Share(self.scenario, self.algorithm, self.first_run + first, min(size, runs - first))


class _Running(NamedTuple):
    job: int
    future: Future[Tally]
    control: Integers


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_jobs(jobs: Sequence[Job], threads: int, watcher: Watcher) -> list[Outcome]:
    totals = [_Total() for _ in jobs]
    steps, steps_collected = sum(job.scenario.runs * job.scenario.trials for job in jobs), 0
    running: deque[_Running] = deque()
    control = np.zeros(_CONTROL_WORDS, dtype=np.int64)

    def collect_oldest() -> None:
        nonlocal steps_collected
        while not wait([running[0].future], _SECONDS_BETWEEN_REPORTS).done:
            watcher.progress(steps_collected + sum(int(each.control[STEPS_DONE]) for each in running), steps)
        totals[running[0].job].add(running[0].future.result())
        steps_collected += int(running.popleft().control[STEPS_DONE])
        watcher.progress(steps_collected, steps)

    # A user's plain Python holds the interpreter's lock anyway, and need not be safe on two threads.
    with ThreadPoolExecutor(threads) as cores, ThreadPoolExecutor(1) as interpreter:
        try:
            for number, job in enumerate(jobs):
                for share in job.shares():
                    work, compiled = _prepare(share, watcher)
                    control = np.zeros_like(control)
                    future = (cores if compiled else interpreter).submit(work, control)
                    running.append(_Running(number, future, control))
                    if len(running) > 2 * threads:
                        collect_oldest()
            while running:
                collect_oldest()
        finally:
            for stopped in (control, *(each.control for each in running)):
                stopped[STOP] = 1
    return [total.outcome(job) for job, total in zip(jobs, totals, strict=True)]


def _prepare(share: Share, watcher: Watcher) -> tuple[Callable[[Integers], Tally], bool]:
    with on_compile(lambda: watcher.compiling(share.algorithm)):
        return share.prepare()


class _Total:
    """Adds up a job's shares, in order."""

    def __init__(self) -> None:
        self._curves: list[np.ndarray] = []
        self._runs: list[tuple[np.ndarray, ...]] = []

    def add(self, tally: Tally) -> None:
        curves = [tally.trials, tally.rewards, tally.best, tally.regret, *tally.census]
        self._curves = [old + new for old, new in zip(self._curves, curves, strict=False)] or curves
        self._runs.append((tally.run_rewards, tally.run_regrets, tally.run_verdicts))

    def outcome(self, job: Job) -> Outcome:
        trials, rewards, best, regret = (curve / job.scenario.runs for curve in self._curves[:4])
        run_rewards, run_regrets, verdicts = map(np.concatenate, zip(*self._runs, strict=True))
        census = Census(*self._curves[4:]) if job.scenario.has_contexts else None
        return Outcome(
            job.algorithm, trials, rewards, best, regret, run_rewards, run_regrets, Calls.of(verdicts), census
        )
