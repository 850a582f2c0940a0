"""What the simulator asks of a world."""

from typing import Protocol

from manyarms.core.arrays import Arms, Floats

NEVER = 2**62


class Audience(Protocol):
    """Steps count from 0. Keys come from the run and the step alone, so every algorithm meets one visitor."""

    @property
    def in_play(self) -> Arms:
        """Starts with the arms in play, in order."""

    @property
    def context(self) -> Floats:
        """The present visitor's."""

    def advance(self, step: int, key: int) -> tuple[int, int, bool]:
        """Move to `step`. Give when to ask again, the number of arms in play, and whether they changed."""

    def visit(self, key: int) -> None:
        """Bring on the next visitor."""

    def regret(self, arm: int) -> float:
        """The best mean in play less this arm's, for this visitor."""

    def reward(self, arm: int, key: int) -> float: ...
