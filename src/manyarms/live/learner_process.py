"""The learner's life as a process, and the signs of it that others read."""

import contextlib
import json
import logging
import math
import time
from collections.abc import Callable

from manyarms.core.jit import on_compile
from manyarms.live.clock import Clock
from manyarms.live.learner import Learner
from manyarms.live.privacy import Retention
from manyarms.store.contract import Connection, Store, StoreError
from manyarms.store.settings import read_setting, write_setting

_TICK_SECONDS = 0.05
_RETRY_SECONDS = 0.5
_BEAT_SECONDS = 5.0
_SILENT_SECONDS = 60.0
_COMPILING_SECONDS = 900.0
_HEARTBEAT = "learner"
_log = logging.getLogger("manyarms")


def learn_until(stopped: Callable[[], bool], store: Store, clock: Clock, retain: float | None) -> None:
    with (
        contextlib.closing(store.learner_lease()) as lease,
        contextlib.closing(store.connect()) as connection,
    ):
        while not lease.try_acquire():
            if stopped():
                return
            time.sleep(_TICK_SECONDS)
        heartbeat = _Heartbeat(connection)
        learner = Learner(connection, clock, lambda: heartbeat.beat(learner.failures))
        retention = Retention(connection, retain) if retain else None
        failure = ""
        while not stopped():
            try:
                heartbeat.beat(learner.failures)
                with on_compile(heartbeat.excuse):
                    is_up_to_date = learner.step()
                if is_up_to_date and not (retention and retention.sweep(learner.catalogue, clock())):
                    time.sleep(_TICK_SECONDS)
                failure = ""
            except StoreError as error:
                if str(error) != failure:
                    _log.warning("the learner cannot use the store, and will keep trying: %s", error)
                failure = str(error)
                time.sleep(_RETRY_SECONDS)


def learner_trouble(store: Store, connection: Connection) -> str:
    """What is wrong with the learner, if anything."""
    with contextlib.closing(store.learner_lease()) as lease:
        if lease.try_acquire():
            return "not running"
    beat = json.loads(read_setting(connection, _HEARTBEAT) or '{"time": 0}')
    if time.time() - beat["time"] > (patience := beat.get("patience", _SILENT_SECONDS)):
        return f"silent for over {patience:.0f} s"
    return f"cannot learn {beat['failures']} of the experiments; see the log" if beat["failures"] else ""


class _Heartbeat:
    """On the real clock, whatever the experiments run on."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._time, self._failures = connection, -math.inf, 0
        self._is_excused = False

    def beat(self, failures: dict[str, str]) -> None:
        is_due = time.monotonic() - self._time > _BEAT_SECONDS
        if is_due or self._is_excused or len(failures) != self._failures:
            self._write(len(failures), _SILENT_SECONDS)

    def excuse(self) -> None:
        """Compiling can take minutes on a busy machine, with no chance to beat."""
        if not self._is_excused:
            with contextlib.suppress(StoreError):
                self._write(self._failures, _COMPILING_SECONDS)

    def _write(self, failures: int, patience: float) -> None:
        with self._connection.writing():
            sign = {"time": time.time(), "failures": failures, "patience": patience}
            write_setting(self._connection, _HEARTBEAT, json.dumps(sign))
        self._time, self._failures, self._is_excused = time.monotonic(), failures, patience > _SILENT_SECONDS
