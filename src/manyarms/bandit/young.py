"""Holding back new trials until most rewards have had time to come, for policies that learn whole trials."""

import math
from typing import Any, NamedTuple

_MOST_HELD = 20_000
_SHARE_AWAITED = 0.9
_BANDS_PER_DOUBLING = 2


class Young(NamedTuple):
    arm: int
    time: float
    probability: float
    context: list[float]  # Encoded.
    reward: float


class YoungTrials:
    """A trial waits for as long as 90% of rewards have taken. Later ones reach the policy as revisions."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._held: dict[int, Young] = {}
        self._delays: dict[int, int] = {}  # Rewards by band of delay.

    def open(self, trial: int, young: Young) -> None:
        self._held[trial] = young

    def revise(self, trial: int, delay: float, reward: float) -> bool:
        """Note a reward. Say whether its trial is still held, and so will be learned with it."""
        band = math.ceil(_BANDS_PER_DOUBLING * math.log2(max(delay / self._interval, 1.0)))
        self._delays[band] = self._delays.get(band, 0) + 1
        if trial in self._held:
            self._held[trial] = self._held[trial]._replace(reward=reward)
        return trial in self._held

    def ripe(self, now: float, window: float) -> list[Young]:
        born_by, over = now - min(self._wait(), window), len(self._held) - _MOST_HELD
        trials = [
            trial
            for place, (trial, young) in enumerate(self._held.items())
            if young.time <= born_by or place < over
        ]
        return [self._held.pop(trial) for trial in trials]

    def saved(self) -> Any:
        return {"held": list(self._held.items()), "delays": list(self._delays.items())}

    def restore(self, saved: Any) -> None:
        self._held = {trial: Young(*young) for trial, young in saved["held"]}
        self._delays = dict(saved["delays"])

    def _wait(self) -> float:
        left = _SHARE_AWAITED * sum(self._delays.values())
        for band in sorted(self._delays):
            left -= self._delays[band]
            if left <= 0:
                return float(self._interval * 2.0 ** (band / _BANDS_PER_DOUBLING))
        return self._interval
