"""What a database has to provide. Every statement is written once, in the modules beside this one."""

import contextlib
import functools
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from sqlalchemy import ClauseElement, Dialect

PATIENCE = 30.0  # Seconds that anything but a request waits for the write lock.
_RETRY_SECONDS = 0.0005


class StoreError(Exception):
    """The store cannot be read or written at present. The transaction has had no effect."""


class Lease(Protocol):
    """Held by one process at a time, and freed when that process dies."""

    def try_acquire(self) -> bool: ...

    def release(self) -> None: ...

    def close(self) -> None: ...


class _Compiled(NamedTuple):
    text: str
    names: Sequence[str]
    constants: dict[str, Any]


@functools.cache
def _compile(statement: ClauseElement, dialect: Dialect) -> _Compiled:
    compiled: Any = statement.compile(dialect=dialect)
    constants = {name: bound.value for bound, name in compiled.bind_names.items() if not bound.required}
    return _Compiled(str(compiled), compiled.positiontup or (), constants)


class Connection(ABC):
    """Runs statements, each compiled once, straight on the driver. For one thread at a time.

    Write transactions are serial: one that has begun sees every earlier commit, and no other is under way.
    """

    def __init__(self, driver: Any, dialect: Dialect, failure: type[Exception]) -> None:
        self._driver, self._dialect, self._failure = driver, dialect, failure

    def all(self, statement: ClauseElement, /, **given: Any) -> list[Any]:
        text, names, constants = _compile(statement, self._dialect)
        values = [given[name] if name in given else constants[name] for name in names]
        try:
            rows: list[Any] = self._driver.execute(text, values).fetchall()
        except self._failure as error:
            raise StoreError(str(error)) from error
        return rows

    def one(self, statement: ClauseElement, /, **given: Any) -> Any:
        rows = self.all(statement, **given)
        return rows[0] if rows else None

    def run(self, statement: ClauseElement, /, **given: Any) -> None:
        self.all(statement, **given)

    def many(self, statement: ClauseElement, rows: Iterable[Sequence[Any]]) -> None:
        """Run a statement once per row of values, which are in the order that it uses them."""
        try:
            self._driver.executemany(_compile(statement, self._dialect).text, rows)
        except self._failure as error:
            raise StoreError(str(error)) from error

    @contextlib.contextmanager
    def writing(self, patience: float = PATIENCE) -> Iterator[None]:
        """A write transaction, durable once the block has ended."""
        deadline = time.monotonic() + patience
        try:
            while not self.try_begin():
                if time.monotonic() > deadline:
                    raise StoreError("the store is locked by another program")
                time.sleep(_RETRY_SECONDS)
            yield
            self.commit()
        finally:
            self.rollback()

    @abstractmethod
    def reading(self) -> contextlib.AbstractContextManager[None]:
        """A block whose reads all see one moment."""

    @abstractmethod
    def try_begin(self) -> bool:
        """Begin a write transaction, or else keep a place in the queue for one until `rollback`."""

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def rollback(self) -> None:
        """Undo the transaction, if one is under way."""

    @abstractmethod
    def close(self) -> None: ...


class Store(ABC):
    """Where a store is. It holds nothing open, so it can be handed to another process."""

    @abstractmethod
    def connect(self) -> Connection: ...

    @abstractmethod
    def prepare(self, create: bool) -> None:
        """Create the store or bring its schema up to date. A newer store is refused."""

    @abstractmethod
    def learner_lease(self) -> Lease: ...

    @abstractmethod
    def backup(self, target: Path) -> None:
        """Write a consistent copy while the store is in use."""

    @abstractmethod
    def upkeep(self) -> contextlib.AbstractContextManager[Any]:
        """Gives a function for the serving process to call several times a second."""

    @abstractmethod
    def scrub(self) -> None:
        """Remove what is left on disk of deleted data."""

    @property
    @abstractmethod
    def key_file(self) -> Path:
        """Where generated keys are handed to their owner."""
