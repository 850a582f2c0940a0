"""The client for asyncio."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, TypeVar

import httpx

from manyarms.client import calls
from manyarms.client.calls import Call, LiveDecision
from manyarms.core.names import Arm

T = TypeVar("T")


class AsyncClient:
    """`Client`, with each call awaited. Use it from one event loop."""

    def __init__(self, url: str, key: str | None = None, *, timeout: float = 0.5, **options: Any) -> None:
        self._http, self.timeout = httpx.AsyncClient(**calls.settings(url, key, options)), timeout

    async def decide(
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
        return await self._send(calls.deciding(body, fallback, self.timeout))

    async def shadow(
        self,
        experiment: str,
        shown: Arm,
        unit: str | int | None = None,
        context: Any = None,
        *,
        probabilities: Mapping[Arm, float] | None = None,
        user_agent: str | None = None,
    ) -> LiveDecision:
        body = calls.ask(experiment, unit, context, user_agent=user_agent)
        return await self._send(calls.shadowing(body, shown, probabilities, self.timeout))

    async def rank(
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
        return await self._send(calls.ranking(body, fallback, self.timeout))

    async def decide_many(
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
            each
            for call in calls.deciding_many(asks, fallback, self.timeout)
            for each in await self._send(call)
        ]

    async def reward(
        self,
        decision: LiveDecision | str | None = None,
        value: float = 1.0,
        *,
        unit: str | int | None = None,
        experiment: str | None = None,
        metric: str | None = None,
        id: str | int | None = None,
    ) -> str:
        body = calls.reward_event(
            id, decision=decision, unit=unit, experiment=experiment, value=value, metric=metric
        )
        return await self._send(calls.reporting("reward", body, self.timeout)) if body else "unmatched"

    async def reward_many(self, events: Sequence[Mapping[str, Any]]) -> list[str]:
        return [
            each for call in calls.rewarding_many(events, self.timeout) for each in await self._send(call)
        ]

    async def expose(
        self,
        decision: LiveDecision | str | None = None,
        *,
        unit: str | int | None = None,
        experiment: str | None = None,
    ) -> str:
        body = calls.event(decision, unit=unit, experiment=experiment)
        return await self._send(calls.reporting("expose", body, self.timeout)) if body else "unmatched"

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send(self, call: Call[T]) -> T:
        for pause, request in call.attempts():
            if pause:
                await asyncio.sleep(pause)
            try:
                call.note(await self._http.post(**request))
            except httpx.RequestError as error:
                call.note(error)
        return call.result()
