"""Small pieces that statements are built from."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement


def given(name: str) -> sa.BindParameter[Any]:
    return sa.bindparam(name)


class OneOf(FunctionElement[bool]):
    """`OneOf(column, given(name))`: the column is in a JSON list of whole numbers, of any length."""

    inherit_cache = True


@compiles(OneOf, "sqlite")
def _one_of_in_sqlite(element: OneOf, compiler: Any, **options: Any) -> str:
    column, listed = (compiler.process(part, **options) for part in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({listed}))"


def delete_where(table: sa.Table, *columns: str) -> sa.Delete:
    return table.delete().where(*(table.c[column] == given(column) for column in columns))
