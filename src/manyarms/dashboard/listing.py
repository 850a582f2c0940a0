"""The list of experiments."""

import contextlib
import math
import threading
from collections import Counter
from typing import Any

import numpy as np
from starlette.responses import Response

from manyarms.dashboard import advice, drawing, wording
from manyarms.dashboard.timeline import hours_since
from manyarms.dashboard.visit import Visit
from manyarms.live import status, totals
from manyarms.live.catalogue import Catalogue
from manyarms.live.learner_process import learner_trouble
from manyarms.live.plan import Plan
from manyarms.store import learning
from manyarms.store.contract import Connection, Store

PAGE_SIZE = 15
_HOURS = 24
_STATES = ("running", "scheduled", "paused", "ended", "concluded")


class Listing:
    """Keeps the plans, and each row until its experiment changes or learns, so a refresh costs little."""

    def __init__(self, store: Store) -> None:
        self._lock = threading.Lock()
        self._rows: dict[str, tuple[object, dict[str, Any]]] = {}
        with contextlib.closing(store.connect()) as connection:
            self._catalogue = Catalogue(connection)
            self.plans(connection)

    def plans(self, connection: Connection) -> list[Plan]:
        with self._lock:
            self._catalogue.refresh(connection)
            return list(self._catalogue.plans.values())

    def page(self, visit: Visit) -> Response:
        search, wanted = visit.query.get("q", "").strip(), visit.query.get("state", "")
        plans = self.plans(visit.connection)
        states = {plan.id: wording.state(plan, visit.now) for plan in plans}
        found = [plan for plan in plans if search.casefold() in plan.id.casefold()]
        counts = Counter(states[plan.id] for plan in found)
        found = [plan for plan in found if wanted in ("", states[plan.id])]
        found.sort(key=lambda plan: (_STATES.index(states[plan.id]), plan.id.casefold()))
        pages, asked = max(math.ceil(len(found) / PAGE_SIZE), 1), visit.query.get("page", "")[:9]
        number = min(max(int(asked), 1), pages) if asked.isdecimal() else 1
        return visit.page(
            "dashboard-list.html",
            rows=[self._row(visit, plan) for plan in found[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]],
            is_empty=not plans,
            counts={state: counts[state] for state in _STATES if counts[state] or state == wanted},
            search=search,
            wanted=wanted,
            number=number,
            pages=pages,
            trouble=learner_trouble(visit.store, visit.connection),
        )

    def _row(self, visit: Visit, plan: Plan) -> dict[str, Any]:
        hour, state = int(visit.now // totals.PERIOD_SECONDS), wording.state(plan, visit.now)
        version = (plan.revision, learning.position(visit.connection, plan.run), hour, state)
        known, row = self._rows.get(plan.id, (None, {}))
        if known != version:
            found = status.status(visit.connection, plan.id, visit.now, with_metrics=False)
            periods, counts = hours_since(visit.connection, plan, hour - _HOURS)
            hourly = np.bincount(periods - hour + _HOURS, counts.sum(axis=(1, 2)), _HOURS + 1)
            row = {
                "id": plan.id,
                "state": state,
                "arms": len(plan.active),
                "goal": plan.serving.goal,
                "visitors": advice.visitors(found),
                "recent": int(hourly.sum()),
                "sparkline": drawing.sparkline(
                    hourly[:_HOURS].astype(float)
                ),  # The present hour is not over.
                "leader": found["leader"] if found["chosen"] is None else found["chosen"],
                "headline": advice.headline(plan, found),
                "health": advice.health(found),
            }
            self._rows[plan.id] = version, row
        return row
