import random
import subprocess
import sys
import time

import apsw
import pytest

import reverie
from reverie import Actor, Message
from reverie.erasure import purge
from reverie.serialization import to_json_value
from tests.support.governance import SECRET_TEXT, START_TIME, execute_sql, find_files_containing, insert_memory

CRASH_BEFORE_PURGE_SCRIPT = """
import os, reverie
from reverie.erasure import purge
purge.purge_erased_data = lambda *_: os._exit(9)
reverie.open().forget(matching="quillmarsh")
"""
PRINT_LOADED_MODULES_SCRIPT = """
import sys, reverie
reverie.open()
prefixes = "reverie.audit.", "reverie.erasure.", "reverie.backup.", "reverie.diagnostics.", "reverie.signing"
print([name for name in sys.modules if name.startswith(prefixes)])
"""


@pytest.mark.parametrize("is_merging", [False, True])
def test_forget_removes_terms_from_fts_page_keys(vault, is_merging):
    """Terms that differ only in their last digit make each page's key a whole term."""
    words = [f"zq{index:05}" for index in range(3000)]
    vault.store.fetch_rows("INSERT INTO search (search, rank) VALUES ('pgsz', 1000)")
    for batch_start in 0, 150:
        vault.ingest(
            Message(f"r{index}", "s", START_TIME, "user", " ".join(words[index::300]))
            for index in range(batch_start, batch_start + 150)
        )
    vault.store.fetch_rows("INSERT INTO search (search, rank) VALUES ('merge', ?)", [-8 if is_merging else -10_000])
    page_keys = execute_sql(
        vault.path, "SELECT term, id FROM search_idx LEFT JOIN search_data ON id = (segid << 37) + (pgno >> 1)"
    )
    key_terms = {key[1:].decode().lstrip("_") for key, page_id in page_keys if (page_id is None) == is_merging}
    target_words = sorted(key_terms.intersection(words))
    assert len(target_words) > 1
    for word in target_words:
        vault.forget(matching=word)
    erased_words = {word for target_word in target_words for word in words[int(target_word[2:]) % 300 :: 300]}
    assert not find_files_containing(*erased_words)
    assert vault.verify(deep=True).ok
    for _ in "before the merge ends", "after":
        for word in set(words) - erased_words:
            assert vault.store.fetch_value("SELECT 1 FROM search(?)", [f"{word} _{word}"])
        vault.store.fetch_rows("INSERT INTO search (search, rank) VALUES ('merge', -10000)")


def test_forget_many_records_leaves_no_bytes(vault):
    vault.ingest(
        Message(f"r{index}", f"s{index % 2}", START_TIME, "user", f"{('quillmarsh', 'kept')[index % 2]} {index}")
        for index in range(900)
    )
    assert len(vault.forget(session="s0").erased) == 450
    assert not find_files_containing("quillmarsh")
    assert vault.verify().ok


def test_purge_blocked_by_reader_completes_after_its_transaction(vault, monkeypatch):
    monkeypatch.setattr(purge, "READER_TIMEOUT_SECONDS", 0)
    memory_id = insert_memory(vault, SECRET_TEXT)
    reader = apsw.Connection(str(vault.path))
    reader.execute("BEGIN; SELECT count(*) FROM records").fetchall()
    receipt = vault.forget(memory_id)
    assert not receipt.complete
    assert receipt.blocked_by_reader
    assert receipt.warnings == [purge.BLOCKED_BY_READER_WARNING]
    assert "blocked_by_reader" not in to_json_value(receipt)
    assert vault.get(memory_id) is None
    assert find_files_containing("quillmarsh")
    assert not vault.check_receipt(receipt.id).ok
    reader.execute("COMMIT")
    deadline = time.monotonic() + 30
    while not vault.check_receipt(receipt.id).ok and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not find_files_containing("quillmarsh")


def test_open_after_crash_completes_the_purge(vault):
    vault.remember(f"Never say: {SECRET_TEXT}", kind="rule")
    vault.sync_rules()
    assert subprocess.run([sys.executable, "-c", CRASH_BEFORE_PURGE_SCRIPT]).returncode == 9
    assert len(find_files_containing("quillmarsh")) > 1
    with reverie.open(actor=Actor("agent", "codex")):
        assert not find_files_containing("quillmarsh")


def test_open_without_pending_purge_imports_no_governance_module(vault):
    vault.forget(insert_memory(vault, SECRET_TEXT))
    assert subprocess.check_output([sys.executable, "-c", PRINT_LOADED_MODULES_SCRIPT], text=True).strip() == "[]"


def test_sqlite_page_rebalancing_leaves_no_copy_of_deleted_rows(tmp_path):
    """Erasure relies on this. SQLite 3.40 fails it."""
    db, rng = apsw.Connection(str(tmp_path / "plain.db")), random.Random(2)
    live_values, deleted_values = [], []
    db.execute("PRAGMA secure_delete = ON; CREATE TABLE t (x UNIQUE); BEGIN").fetchall()
    for _ in range(8_000):
        if rng.random() < 0.56 or not live_values:
            live_values.append(f"<{rng.getrandbits(64):016x}>" + "." * rng.randint(1, rng.choice([40, 900])))
            db.execute("INSERT INTO t VALUES (?)", [live_values[-1]])
        else:
            deleted_values.append(live_values.pop(rng.randrange(len(live_values))))
            db.execute("DELETE FROM t WHERE x = ?", [deleted_values[-1]])
    db.execute("COMMIT")
    db.close()
    markers_in_file = {chunk[:16] for chunk in (tmp_path / "plain.db").read_bytes().split(b"<")}
    assert markers_in_file.isdisjoint(value[1:17].encode() for value in deleted_values)
