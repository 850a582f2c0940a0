import hashlib
import sqlite3

import pytest
import sqlalchemy as sa

from manyarms import InputError
from manyarms.store import contract, migrations
from manyarms.store.checkpoints import LOG_BYTES
from manyarms.store.contract import StoreError
from manyarms.store.opening import open_store
from manyarms.store.settings import read_setting, write_setting
from tests.service import DAY, Service, sql


def test_only_the_owner_can_read_the_store(service):
    service.define()
    assert {path.stat().st_mode & 0o077 for path in service.store.path.parent.iterdir()} == {0}


def test_the_schema_changes_only_with_a_migration(service):
    columns = "SELECT m.name, c.name, c.type FROM sqlite_schema m"
    columns += " LEFT JOIN pragma_table_info(m.name) c ORDER BY 1, 2"
    digest = hashlib.sha256(str(service.sql(columns)).encode()).hexdigest()[:12]
    assert digest == {1: "9917126ebc63"}[migrations.latest()]


def test_migrations_run_in_order_and_all_or_nothing(tmp_path, monkeypatch):
    path = open_store(tmp_path / "s.db", create=True).path

    def add(operations):
        operations.add_column("runs", sa.Column("note", sa.Text))

    def fail(operations):
        operations.execute("no such statement")

    steps = list(migrations.STEPS)
    monkeypatch.setattr(migrations, "STEPS", [*steps, add, fail])
    with pytest.raises(InputError):
        open_store(path)
    monkeypatch.setattr(migrations, "STEPS", [*steps, add])
    open_store(path)
    assert sql(path, "SELECT note FROM runs") == []
    monkeypatch.setattr(migrations, "STEPS", steps)
    with pytest.raises(InputError, match="upgrade manyarms"):
        open_store(path)


def test_what_is_not_a_store_is_refused_and_left_alone(tmp_path):
    (tmp_path / "text").write_text("experiments: []\n" * 20)
    sql(tmp_path / "other", "CREATE TABLE customers (name)")
    for name, cause in (("text", "not a database"), ("other", "another program's")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=cause):
            open_store(tmp_path / name, create=True)
        assert (tmp_path / name).read_bytes() == before
    with pytest.raises(InputError, match="no store at"):
        open_store(tmp_path / "missing")
    with pytest.raises(InputError, match="SQLite file") as refusal:
        open_store("mysql://me:secret@localhost/db")
    assert "secret" not in str(refusal.value)


def test_a_backup_keeps_units_and_decisions_working(service, tmp_path):
    service.define()
    decided = service.decide()
    service.store.backup(tmp_path / "copy.db")
    assert (tmp_path / "copy.db").stat().st_mode & 0o077 == 0
    with pytest.raises(InputError, match="already exists"):
        service.store.backup(tmp_path / "copy.db")
    restored = Service(tmp_path / "copy.db")
    assert (restored.decide(), restored.reward(decided)) == (decided, "accepted")
    # The copy reuses the row of a decision made since, whose id must not match it.
    lost, _ = service.decide("v"), restored.decide("w")
    assert restored.reward(lost) == "unmatched"
    restored.connection.close()


def test_a_waiting_writer_goes_before_the_one_that_has_just_written(service):
    busy, waiting = service.connection, service.store.connect()
    assert (busy.try_begin(), waiting.try_begin()) == (True, False)
    busy.commit()
    assert (busy.try_begin(), waiting.try_begin()) == (False, True)
    with pytest.raises(StoreError, match="locked"), busy.writing(patience=0.01):
        pass
    waiting.close()


def test_upkeep_lets_the_log_start_again(service):
    log = service.store.path.with_name("store.db-wal")
    with service.store.upkeep() as tidy:
        with service.connection.writing():
            write_setting(service.connection, "big", "x" * LOG_BYTES)
        assert log.stat().st_size > LOG_BYTES
        tidy()
        service.define()
        assert log.stat().st_size <= LOG_BYTES
    assert len(read_setting(service.connection, "big")) == LOG_BYTES


def test_no_statement_in_daily_use_reads_a_whole_log(service, monkeypatch):
    texts, real = set(), contract._compile
    monkeypatch.setattr(contract, "_compile", lambda *key: texts.add(real(*key).text) or real(*key))
    service.define()
    service.reward(service.decide(), id="e")
    service.reward(unit="u", id="f")
    service.learn(8 * DAY)
    database = sqlite3.connect(service.store.path)
    steps = {
        row[3]: text
        for text in texts
        for row in database.execute(f"EXPLAIN QUERY PLAN {text}", [1] * text.count("?"))
    }
    database.close()
    assert not [step for step in steps if step.startswith(("SCAN trials", "SCAN rewards", "SCAN splits"))]
    assert not [step for step in steps if "ORDER BY" in step]
    assert "SEARCH trials USING INDEX trials_by_unit (unit=? AND run=? AND rowid>?)" in steps
