"""The service with ten million decisions stored, beside an empty one."""

import sqlite3
import struct
import time

from manyarms.live.changes import Editor, validated
from manyarms.store.opening import open_store

STORED = 10_000_000

# A month of sticky trials, so that three quarters have closed. Written in SQL, since it is only scenery.
_FILL = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :count)
INSERT INTO trials SELECT i, 1, :now - 2592000.0 * (:count - i) / :count, random(), abs(random() / 2) + 1,
  i % 5, 0.2, 1, 0, 0, 0, iif(i % 21, '', '{"reward":1.0}'), '', '' FROM n;
INSERT INTO rewards SELECT id / 21, 1, id, time, 0, 'reward', 1.0, NULL, 0, '', '', earned
  FROM trials WHERE id % 21 = 0;
INSERT INTO splits VALUES (1, 1, :now, 0, :arms, :chances);
UPDATE counters SET trials = :count, rewards = :count / 21, splits = 1
"""


def fill(path, experiments, count):
    connection = open_store(path, create=True).connect()
    with connection.writing():
        for experiment in experiments:
            Editor(connection, time.time(), "api").define(validated(experiment))
    connection.close()
    database = sqlite3.connect(path)
    database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -1000000")
    split = {"arms": struct.pack("<5I", *range(5)), "chances": struct.pack("<5d", *[0.2] * 5)}
    for statement in _FILL.split(";"):
        database.execute(statement, {"count": count, "now": time.time(), **split})
    database.commit()
    database.close()
