"""Users' tables, from files or from memory: the one reader and the one writer that every command shares.

with open_table("log.csv.gz") as table:
    arm, reward = table.text("arm"), table.number("reward")
    arms, rewards = table.read(arm, reward)  # Whole columns, as NumPy arrays.
    for arms, rewards in table.batches(arm, reward):  # Or in bounded memory, in the file's order.
        ...
    totals = table.query(f"SELECT {arm}, sum({reward}) FROM rows GROUP BY 1")

with writing("out.parquet", {"unit": "text", "reward": "number"}) as write:
    write([["007", "008"], [1.0, None]])
"""

from manyarms.tables.column import Column as Column
from manyarms.tables.opening import TableLike as TableLike
from manyarms.tables.opening import open_table as open_table
from manyarms.tables.table import Table as Table
from manyarms.tables.writer import writing as writing
