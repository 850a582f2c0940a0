"""The world that an experiment file describes. Its variations are data, so it compiles once."""

import math
from typing import NamedTuple

from manyarms.core.arrays import Arms, Floats, Integers
from manyarms.core.jit import component, outlined
from manyarms.core.sampling import tie_level
from manyarms.worlds.movement import Drift, Seasons
from manyarms.worlds.payouts import Payouts
from manyarms.worlds.schedule import Schedules


@component
class Site(NamedTuple):
    payouts: Payouts
    schedules: Schedules  # One per arm, then the trend common to all.
    seasons: Seasons
    drift: Drift
    arrivals: Integers
    retirements: Integers
    events: Integers  # Every step at which something jumps, in order, ending with one never reached.
    next_event: Integers
    tick: int  # Steps between refreshes of whatever moves smoothly.
    in_time: Floats  # The share of each arm's rewards that come inside the window, and so count.
    in_play: Arms
    regrets: Floats
    context: Floats

    def advance(self, step: int, key: int) -> tuple[int, int, bool]:
        while self.events[self.next_event[0]] <= step:
            self.next_event[0] += 1
        next_change = min(self.events[self.next_event[0]], step + self.tick)
        count, changed = _refresh(self, step, key)
        return next_change, count, changed

    def visit(self, key: int) -> None:
        pass

    def regret(self, arm: int) -> float:
        return float(self.regrets[arm])

    def reward(self, arm: int, key: int) -> float:
        return self.payouts.draw(arm, key)


@outlined
def _refresh(site: Site, step: int, key: int) -> tuple[int, bool]:
    arms = len(site.regrets)
    site.drift.advance(step, key)
    common = site.schedules.value(arms, step) * site.seasons.factor(step)
    count, best, changed = 0, -math.inf, False
    for arm in range(arms):
        site.payouts.set_level(arm, site.schedules.value(arm, step) * common * site.drift.factor(arm))
        changed |= site.arrivals[arm] == step or site.retirements[arm] == step
        if site.arrivals[arm] <= step < site.retirements[arm]:
            site.in_play[count] = arm
            count += 1
            best = max(best, site.payouts.mean(arm) * site.in_time[arm])
    for arm in range(arms):
        mean = site.payouts.mean(arm) * site.in_time[arm]
        site.regrets[arm] = 0.0 if mean >= tie_level(best) else best - mean
    return count, changed
