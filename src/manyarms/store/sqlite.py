"""A store in one SQLite file, shared by the processes of one machine."""

import contextlib
import os
import secrets
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from manyarms.core.errors import InputError
from manyarms.store import migrations
from manyarms.store.checkpoints import LOG_BYTES, Checkpoints
from manyarms.store.contract import PATIENCE, Connection, Store, StoreError
from manyarms.store.locks import FileLock

_DIALECT = sqlite.dialect(paramstyle="qmark")
_PRAGMAS = (
    "synchronous = FULL",
    "secure_delete = ON",
    "cache_size = -16000",
    # A serving process makes checkpoints long before this, away from requests.
    "wal_autocheckpoint = 100000",
    f"journal_size_limit = {LOG_BYTES}",
)
_READ_PATIENCE_MS = 2000


class SqliteConnection(Connection):
    def __init__(self, driver: sqlite3.Connection, turnstile: FileLock) -> None:
        super().__init__(driver, _DIALECT, sqlite3.Error)
        # SQLite's own lock has no queue, so a busy writer would starve the rest. Whoever is next holds this.
        self._turnstile = turnstile

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        self._execute("BEGIN")
        try:
            yield
        finally:
            self.rollback()

    def try_begin(self) -> bool:
        if not self._turnstile.try_acquire():
            return False
        self._execute("PRAGMA busy_timeout = 0")
        try:
            self._driver.execute("BEGIN IMMEDIATE")
        except sqlite3.Error as error:
            if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                return False
            raise StoreError(str(error)) from error
        finally:
            self._execute(f"PRAGMA busy_timeout = {_READ_PATIENCE_MS}")
        self._turnstile.release()
        return True

    def commit(self) -> None:
        self._execute("COMMIT")

    def rollback(self) -> None:
        self._turnstile.release()
        if self._driver.in_transaction:
            self._execute("ROLLBACK")

    def close(self) -> None:
        self._driver.close()
        self._turnstile.close()

    def _execute(self, text: str) -> None:
        try:
            self._driver.execute(text)
        except sqlite3.Error as error:
            raise StoreError(str(error)) from error


@dataclass(frozen=True)
class SqliteStore(Store):
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def connect(self) -> SqliteConnection:
        return SqliteConnection(self._open(), FileLock(self._beside("-turn")))

    def prepare(self, create: bool) -> None:
        if not create and not self.path.is_file():
            raise InputError(f"there is no store at {self.path}; name it with --store")
        try:
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.touch(mode=0o600)  # SQLite gives its other files the same mode.
            engine = sa.create_engine("sqlite://", creator=self._open, poolclass=sa.NullPool)
            with engine.connect() as connection:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {PATIENCE * 1000:.0f}")
                found = migrations.version(connection, self)
                if found == 0:
                    self.path.chmod(0o600)
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
                if found < migrations.latest():
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                    migrations.upgrade(connection, self)
                    connection.commit()
        except (OSError, StoreError, sa.exc.DBAPIError) as error:
            cause = getattr(error, "strerror", None) or getattr(error, "orig", error)
            raise InputError(f"cannot open the store {self.path}: {cause}") from error

    def learner_lease(self) -> FileLock:
        return FileLock(self._beside("-learner"))

    def backup(self, target: Path) -> None:
        if any(Path(f"{target}{suffix}").exists() for suffix in ("", "-wal")):
            raise InputError(f"{target} already exists; name a new file")
        draft = target.with_name(f".{secrets.token_hex(8)}.part")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.touch(mode=0o600)
            with (
                contextlib.closing(self._open()) as source,
                contextlib.closing(sqlite3.connect(draft)) as copy,
            ):
                source.backup(copy)
            draft.replace(target)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"cannot write {target}: {getattr(error, 'strerror', error)}") from error
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()

    @contextlib.contextmanager
    def upkeep(self) -> Iterator[Callable[[], None]]:
        with contextlib.ExitStack() as stack:
            # Closing any descriptor of the file drops this process's locks on it, so this one closes last.
            file = os.open(self.path, os.O_RDONLY)
            stack.callback(os.close, file)
            driver = stack.enter_context(contextlib.closing(self._open()))
            writer = stack.enter_context(contextlib.closing(self.connect()))
            yield Checkpoints(driver, writer, file, self._beside("-wal"))

    def scrub(self) -> None:
        with contextlib.closing(self._open()) as driver, contextlib.suppress(sqlite3.Error):
            # Where a long reader prevents this, the log is overwritten in the ordinary course.
            driver.execute("PRAGMA wal_checkpoint(PASSIVE)")
            driver.execute("PRAGMA busy_timeout = 200")
            driver.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @property
    def key_file(self) -> Path:
        return self._beside(".keys")

    def _beside(self, suffix: str) -> Path:
        return self.path.with_name(self.path.name + suffix)

    def _open(self) -> sqlite3.Connection:
        try:
            driver = sqlite3.connect(
                f"{self.path.as_uri()}?mode=rw",
                uri=True,
                timeout=_READ_PATIENCE_MS / 1000,
                isolation_level=None,
                check_same_thread=False,
            )
            for pragma in _PRAGMAS:
                driver.execute(f"PRAGMA {pragma}")
        except sqlite3.Error as error:
            raise StoreError(str(error)) from error
        return driver
