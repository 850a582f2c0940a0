"""The client for ordinary code."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar

import httpx

from manyarms.client import calls
from manyarms.client.calls import Call, LiveDecision
from manyarms.core.names import Arm

T = TypeVar("T")


class Client:
    """A pool of connections to the service. Make one and share it; threads may use it at once.

    `key` defaults to MANYARMS_SERVER_KEY, and other keywords go to httpx. An outage never raises where there
    is a way on: `decide` gives its fallback arm, and `reward` gives "unavailable". Both are logged.
    A wrong key, experiment or value raises `InputError`.
    """

    def __init__(self, url: str, key: str | None = None, *, timeout: float = 0.5, **options: Any) -> None:
        self._http, self.timeout = httpx.Client(**calls.settings(url, key, options)), timeout

    def decide(
        self,
        experiment: str,
        unit: str | int | None = None,
        context: Any = None,
        *,
        among: Sequence[Arm] | None = None,
        candidates: Mapping[Arm, Any] | None = None,
        fallback: Arm | None = None,
        force: Arm | None = None,
        user_agent: str | None = None,
        await_exposure: bool | None = None,
    ) -> LiveDecision:
        """The arm to show. The visitor's `user_agent` keeps crawlers out, and `force` previews an arm."""
        body = calls.ask(
            experiment,
            unit,
            context,
            among=among,
            candidates=calls.listed(candidates),
            force=force,
            user_agent=user_agent,
            await_exposure=await_exposure,
        )
        return self._send(calls.deciding(body, fallback, self.timeout))

    def shadow(
        self,
        experiment: str,
        shown: Arm,
        unit: str | int | None = None,
        context: Any = None,
        *,
        probabilities: Mapping[Arm, float] | None = None,
        user_agent: str | None = None,
    ) -> LiveDecision:
        """Report the arm that the site itself shows, and the `probabilities` of its draw, if any."""
        body = calls.ask(experiment, unit, context, user_agent=user_agent)
        return self._send(calls.shadowing(body, shown, probabilities, self.timeout))

    def rank(
        self,
        experiment: str,
        count: int,
        unit: str | int | None = None,
        context: Any = None,
        *,
        among: Sequence[Arm] | None = None,
        candidates: Mapping[Arm, Any] | None = None,
        fallback: Sequence[Arm] | None = None,
        user_agent: str | None = None,
        await_exposure: bool | None = None,
    ) -> list[LiveDecision]:
        """The top `count` arms without repeats. Each is a decision of its own, to be rewarded."""
        body = calls.ask(
            experiment,
            unit,
            context,
            count=count,
            among=among,
            candidates=calls.listed(candidates),
            user_agent=user_agent,
            await_exposure=await_exposure,
        )
        return self._send(calls.ranking(body, fallback, self.timeout))

    def decide_many(
        self,
        experiment: str,
        units: Iterable[str | int],
        contexts: Iterable[Any] | None = None,
        *,
        among: Sequence[Arm] | None = None,
        fallback: Arm | None = None,
        await_exposure: bool | None = None,
    ) -> list[LiveDecision]:
        asks = calls.asks(experiment, units, contexts, among=among, await_exposure=await_exposure)
        return [
            each for call in calls.deciding_many(asks, fallback, self.timeout) for each in self._send(call)
        ]

    def reward(
        self,
        decision: LiveDecision | str | None = None,
        value: float = 1.0,
        *,
        unit: str | int | None = None,
        experiment: str | None = None,
        metric: str | None = None,
        id: str | int | None = None,
    ) -> str:
        """Report a reward for a decision or a unit, and give its status. `id` makes your own retries safe."""
        body = calls.reward_event(
            id, decision=decision, unit=unit, experiment=experiment, value=value, metric=metric
        )
        return self._send(calls.reporting("reward", body, self.timeout)) if body else "unmatched"

    def reward_many(self, events: Sequence[Mapping[str, Any]]) -> list[str]:
        """Each event is a mapping of `reward`'s arguments."""
        return [each for call in calls.rewarding_many(events, self.timeout) for each in self._send(call)]

    def expose(
        self,
        decision: LiveDecision | str | None = None,
        *,
        unit: str | int | None = None,
        experiment: str | None = None,
    ) -> str:
        """Report that a decision made with `await_exposure` has been shown."""
        body = calls.event(decision, unit=unit, experiment=experiment)
        return self._send(calls.reporting("expose", body, self.timeout)) if body else "unmatched"

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, call: Call[T]) -> T:
        for pause, request in call.attempts():
            if pause:
                time.sleep(pause)
            try:
                call.note(self._http.post(**request))
            except httpx.RequestError as error:
                call.note(error)
        return call.result()
