"""From what the user typed to a store."""

import os
from pathlib import Path

from manyarms.core.errors import InputError
from manyarms.core.files import PathLike
from manyarms.store.contract import Store
from manyarms.store.sqlite import SqliteStore


def open_store(location: PathLike, create: bool = False) -> Store:
    """The store at a path or a `sqlite:///` URL, ready for use."""
    path = os.fspath(location).removeprefix("sqlite:///")
    if "://" in path or path in ("", ":memory:"):
        # A URL may hold a password, so it is not repeated.
        raise InputError("the store should be the path of a SQLite file, or sqlite:///PATH")
    store = SqliteStore(Path(path).expanduser().resolve())
    store.prepare(create)
    return store
