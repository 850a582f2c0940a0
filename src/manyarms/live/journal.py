"""One write transaction's view of the log, shared by the requests that are committed together."""

import os
from array import array
from typing import Any

from manyarms.live.allocation import Split
from manyarms.live.catalogue import Catalogue
from manyarms.live.plan import Plan
from manyarms.store import experiments, trials
from manyarms.store.contract import Connection
from manyarms.store.settings import read_counters
from manyarms.store.trials import Trial

# A split is stored again after this long, so that an old one is known to have only old trials.
SPLIT_SECONDS = 3600.0

Reply = dict[str, Any]


def random_words(count: int) -> "array[int]":
    """64-bit numbers from the system, which no two processes share and no caller can predict."""
    return array("Q", os.urandom(8 * count))


class Journal:
    """The time is read under the write lock, so that the log's times are in the order of its ids."""

    def __init__(self, connection: Connection, catalogue: Catalogue, now: float) -> None:
        self.connection, self.catalogue, self.now = connection, catalogue, now
        self.counters = read_counters(connection)
        catalogue.sync(connection, self.counters)
        self.has_written = False
        self._sealed: dict[int, int] = {}
        self._new_splits: list[Split] = []

    def sealed(self, run: int) -> int:
        if run not in self._sealed:
            self._sealed[run] = experiments.sealed(self.connection, run)
        return self._sealed[run]

    def is_open(self, plan: Plan, trial: Trial, time: float) -> bool:
        """The seal settles a race with the learner: once it has closed a trial, no clock reopens it."""
        return trial.id > self.sealed(plan.run) and plan.rules.is_open(trial.time, time)

    def find(self, decision: str) -> Trial | None:
        """A decision's trial, or its assignment if that has not been shown."""
        located = self.catalogue.identity.locate(decision)
        found = located and trials.by_id(self.connection, located[0])
        if not located or not found or found.token != located[1]:
            return None
        return trials.by_id(self.connection, found.link) if found.held and found.link else found

    def store(self, split: Split, run: int) -> int:
        if not split.id or self.now - split.stored > SPLIT_SECONDS:
            self.counters.splits += 1
            split.id, split.stored = self.counters.splits, self.now
            self._new_splits.append(split)
            trials.add_split(
                self.connection, split.id, run, self.now, split.model, split.arms, split.probabilities
            )
        return split.id

    def expose(self, held: Trial, time: float) -> Trial:
        """Begin the trial of a decision that was made ahead of time."""
        self.counters.trials += 1
        trial = held._replace(id=self.counters.trials, time=time, held=0, link=held.id)
        trials.add(self.connection, [trial])
        trials.set_link(self.connection, held.id, trial.id)
        self.has_written = True
        return trial

    def finish(self) -> None:
        if self.has_written:
            self.counters.save(self.connection)

    def abandon(self) -> None:
        """Forget what the transaction stored, since it was not committed."""
        for split in self._new_splits:
            split.id = 0
