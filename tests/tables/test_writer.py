import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from manyarms import InputError
from manyarms.tables import open_table, writing

AWKWARD = [
    "=1+1",
    "'=1+1",
    "+49",
    "-x",
    "@a",
    " a",
    "a ",
    "'",
    "007",
    "no",
    "NA",
    'a"b',
    "a,b;c",
    "a\nb",
    "Ü",
]


def round_trip(path, texts):
    numbers = np.linspace(-1.234, 1e-9, len(texts))
    with writing(path, {"=name": "text", "n": "number", "at": "time"}) as write:
        write([texts[:1], numbers[:1], [1.7e9 + 0.25]])
        write([texts[1:], numbers[1:], [None] * (len(texts) - 1)])
    with open_table(path) as table:
        found = table.read(table.text("=name"), table.number("n"), table.time("at", optional=True))
    assert found[0].tolist() == texts
    assert np.array_equal(found[1], numbers)
    assert np.array_equal(found[2], [1.7e9 + 0.25] + [np.nan] * (len(texts) - 1), equal_nan=True)


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.CSV.gz", "t.parquet"])
def test_the_reader_gets_back_what_was_written(tmp_path, name):
    round_trip(tmp_path / name, AWKWARD)
    round_trip(tmp_path / name, [text for text in AWKWARD if "\n" not in text] * 20)


@settings(max_examples=20)
@given(st.lists(st.text("'=-a \t\n\r\",;\xa0é", min_size=1, max_size=5), min_size=1, max_size=30))
def test_any_text_survives_csv(tmp_path, texts):
    round_trip(tmp_path / "t.csv", texts)


def test_a_spreadsheet_finds_no_formula(tmp_path):
    round_trip(tmp_path / "t.csv", AWKWARD)
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8") as file:
        assert not [row for row in csv.reader(file) if row[0].startswith(tuple("=+-@ "))]


def test_a_failure_leaves_the_old_file(tmp_path):
    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(ZeroDivisionError), writing(tmp_path / "t.csv", {"n": "integer"}) as write:
        write([[1]]) or 1 / 0
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    with pytest.raises(InputError, match="end its name"), writing(tmp_path / "t.doc", {}):
        pass
