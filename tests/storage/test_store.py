import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apsw
import pytest

import reverie
from reverie.storage import migrations

WRITER_SCRIPT = """
import sys, reverie
from datetime import UTC, datetime
with reverie.open(sys.argv[1]) as vault:
    for n in range(25):
        vault.ingest([reverie.Message(f"{sys.argv[2]}-{n}", "s", datetime.now(UTC), "user", f"note {n}")])
"""


def read_directory(directory):
    return {path.name: (path.read_bytes(), path.stat().st_mode) for path in directory.iterdir()}


def create_foreign_database(path, journal_mode):
    with closing(apsw.Connection(str(path))) as db:
        db.pragma("journal_mode", journal_mode)
        db.execute("CREATE TABLE recipes (name); INSERT INTO recipes VALUES (1)")


def create_newer_vault(path):
    reverie.open(path).close()
    with closing(apsw.Connection(str(path))) as db:
        db.pragma("user_version", migrations.FORMAT_VERSION + 1)


@pytest.mark.parametrize(
    ("create_file", "expected_error"),
    [
        (lambda path: path.write_bytes(b"Dear diary\n" * 100), "not a Reverie vault"),
        (lambda path: path.write_bytes(b"x"), "not a Reverie vault"),
        (lambda path: create_foreign_database(path, "delete"), "not a Reverie vault"),
        (lambda path: create_foreign_database(path, "wal"), "not a Reverie vault"),
        (create_newer_vault, f"format {migrations.FORMAT_VERSION + 1}"),
    ],
)
def test_open_foreign_or_newer_file_raises_without_modifying_it(tmp_path, create_file, expected_error):
    create_file(tmp_path / "file.db")
    files_before = read_directory(tmp_path)
    with pytest.raises(reverie.NotAVault, match=expected_error):
        reverie.open(tmp_path / "file.db")
    assert read_directory(tmp_path) == files_before


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX file modes")
def test_open_new_vault_creates_owner_only_files(tmp_path):
    with reverie.open(tmp_path / "new 文件夹" / "v.db") as vault:
        vault.remember("The gate opens at six")
        paths = [vault.path.parent, *vault.path.parent.iterdir()]
        assert len(paths) >= 4
        assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_open_older_format_migrates_atomically(tmp_path, monkeypatch):
    vault_path, script_path = tmp_path / "v.db", tmp_path / "migration.sql"
    with reverie.open(vault_path) as vault:
        memory_id = vault.remember("The gate opens at six").memory.id
    next_schema = migrations.SCHEMA._replace(migrations=(*migrations.SCHEMA.migrations, (str(script_path),)))
    monkeypatch.setattr(migrations, "SCHEMA", next_schema)
    script_path.write_text("CREATE TABLE later (x); SELECT broken()", encoding="utf-8")
    with pytest.raises(reverie.StorageError):
        reverie.open(vault_path)
    script_path.write_text("CREATE TABLE later (x)", encoding="utf-8")
    with reverie.open(vault_path) as vault:
        assert vault.get(memory_id).text == "The gate opens at six"
        assert vault.store.fetch_value("PRAGMA user_version") == migrations.FORMAT_VERSION + 1


def test_write_from_concurrent_processes_stores_every_message(tmp_path):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, tmp_path / "v.db", str(n)]) for n in range(6)]
    assert [writer.wait() for writer in writers] == [0] * 6
    with reverie.open(tmp_path / "v.db") as vault:
        assert sorted(vault.store.fetch_column("SELECT turn FROM records")) == list(range(150))
        assert vault.verify().ok


def test_write_from_concurrent_threads_stores_every_memory(vault):
    with ThreadPoolExecutor(6) as pool:
        ids = list(pool.map(lambda n: vault.remember("Standup is at ten", scope=f"p{n}").memory.id, range(60)))
    assert {memory.id for memory in vault.memories(all_scopes=True, limit=100)} == set(ids)
    assert len(set(ids)) == 60


def test_write_after_busy_timeout_raises_vault_busy(vault):
    with vault.store.write(vault.actor), reverie.open(wait=0.01) as second_vault:
        assert second_vault.memories() == []
        with pytest.raises(reverie.VaultBusy):
            second_vault.remember("The gate opens at six")


def test_read_after_close_raises_storage_error(vault):
    vault.close()
    with pytest.raises(reverie.StorageError, match="closed"):
        vault.get("m1")
