"""How boldly `auto` explores.

Drawing from the whole posterior explores too much for a website's horizon, so spreads are narrowed. The price
is that an arm with an unlucky start can be dropped for good. Once there is evidence enough for that to be the
larger risk, arms that have had little of the traffic get their full spread back, and a looser prior. Among
many arms that is neither cheap nor needed, since the runner-up is nearly as good; all narrow less instead.
"""

from typing import NamedTuple

from manyarms.core.arrays import Cell, cell
from manyarms.core.jit import component

_NARROWING, _NARROWING_AMONG_MANY = 0.58, 0.72
_FEW_ARMS = 8.0
# Second chances are half in force at this many events per arm.
_EVENTS_PER_ARM = 85.0
# An arm is half neglected at this share of the mean exposure.
_SCANT_SHARE = 0.35
_WIDENING, _LOOSENING = 0.8, 3.0


@component
class Narrowing(NamedTuple):
    usual: Cell
    second_chances: Cell  # From 0 to 1.
    scant_exposure: Cell

    def fit(self, events: float, exposure: float, arms: int) -> None:
        """From the totals over all arms."""
        few, maturity = min(_FEW_ARMS / arms, 1.0), (events / (_EVENTS_PER_ARM * arms)) ** 4
        relaxed = (1.0 - few) * events**2 / (events**2 + (5.0 * _EVENTS_PER_ARM) ** 2)
        self.usual[0] = _NARROWING + relaxed * (_NARROWING_AMONG_MANY - _NARROWING)
        self.second_chances[0] = few * maturity / (1.0 + maturity)
        self.scant_exposure[0] = max(_SCANT_SHARE * exposure / arms, 1e-9)

    def of_spread(self, exposure: float) -> float:
        """The factor on the spread of an arm with this exposure."""
        neglect = 1.0 / (1.0 + (exposure / self.scant_exposure[0]) ** 2)
        return float(self.usual[0] * (1.0 + _WIDENING * self.second_chances[0] * neglect))

    def of_prior(self) -> float:
        """The factor on the prior's variance."""
        return float(1.0 + _LOOSENING * self.second_chances[0])


def new_narrowing() -> Narrowing:
    return Narrowing(cell(_NARROWING), cell(), cell(1.0))
