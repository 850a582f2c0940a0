"""Excel and OpenDocument workbooks."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

import python_calamine as calamine

from manyarms.core.errors import InputError, brief, suggest
from manyarms.tables import grid
from manyarms.tables.database import Database

# As text and not as a number, this is what a workbook makes of another country's thousands.
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def load_workbook(database: Database, path: Path, sheet: str | None, bare: str | None) -> None:
    database.typed = False
    try:
        with (
            path.open("rb") as file,
            calamine.load_workbook(file) as book,
        ):
            grid.load_rows(database, _rows(database, _choose(database, book, sheet)), bare)
    except calamine.CalamineError as error:
        raise InputError(f"cannot read {database.label} as a workbook: {error}") from error
    grid.leave_out_total(database)


def _choose(database: Database, book: calamine.CalamineWorkbook, name: str | None) -> calamine.CalamineSheet:
    load = functools.partial(book.get_sheet_by_name, load_merged_cells=False)
    if name is not None:
        if name not in book.sheet_names:
            raise InputError(
                f"{database.label} has no sheet {brief(name)}; {suggest(name, book.sheet_names)}"
            )
        return load(name)
    shown = (
        about.name for about in book.sheets_metadata if about.visible == calamine.SheetVisibleEnum.Visible
    )
    sheets = [sheet for sheet in map(load, shown) if sheet.height]
    if not sheets:
        raise InputError(f"{database.label} is empty")
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if others := [sheet.name for sheet in sheets if sheet is not largest]:
        database.notes.append(
            f"The largest sheet of {database.label}, {brief(largest.name)}, was read, not {brief(others)}."
        )
    return largest


def _rows(database: Database, sheet: calamine.CalamineSheet) -> Iterator[grid.Row]:
    for row in sheet.iter_rows() if sheet.height else ():
        if any(isinstance(cell, str) and _THOUSANDS.fullmatch(cell) for cell in row):
            database.continental = True
        yield [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
