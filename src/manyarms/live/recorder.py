"""Answering requests and storing them in one transaction, for a caller that can wait."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from manyarms.core.errors import InputError
from manyarms.live.catalogue import Catalogue
from manyarms.live.clock import Clock
from manyarms.live.journal import Journal, Reply
from manyarms.live.loading import Loader
from manyarms.store.contract import Connection

# `decide`, `reward` or `expose`: a reply or a refusal for each request, in order.
Handler = Callable[[Journal, Sequence[Any]], list[Reply | InputError]]


class Recorder:
    def __init__(self, connection: Connection, clock: Clock = time.time) -> None:
        self.connection, self.clock = connection, clock
        self.catalogue = Catalogue(connection, Loader(connection))
        self.catalogue.refresh(connection)

    def record(self, handler: Handler, requests: Sequence[Any]) -> list[Reply | InputError]:
        journal = None
        try:
            with self.connection.writing():
                journal = Journal(self.connection, self.catalogue, self.clock())
                replies = handler(journal, requests)
                journal.finish()
        except BaseException:
            if journal:
                journal.abandon()
            raise
        return replies
