"""The migration from format 1, whose index tokens differ from today's."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import apsw
import pytest

import reverie
from reverie import Message, config
from reverie.storage import ingestion, migrations, retokenization, transaction
from reverie.text.index_tokens import make_scope_tag
from tests.audit.test_ledger_format import LEDGER_DOC_PATH
from tests.support.governance import START_TIME, execute_sql, find_files_containing

FROZEN_VAULT_PATH = Path(__file__).with_name("1") / "vault.db"
MESSAGE_COUNT = 2 * retokenization.BATCH_SIZE + 50
MEMORY_TEXT = "資料庫每晚備份"
KILL_SCRIPT = """
import os, sys, reverie
from reverie.storage import fts
replace_tokens, calls = fts.replace_tokens, []
def exit_in_second_batch(*arguments):
    calls.append(replace_tokens(*arguments))
    if len(calls) == 2:
        os._exit(9)
fts.replace_tokens = exit_in_second_batch
reverie.open(sys.argv[1])
"""


def build_unfolded_columns(text, *, time, scope, tier, cues=""):
    return " ".join(re.findall(r"[^\W_]+", text.lower())), "_obsoletename", make_scope_tag(scope, tier)


@pytest.fixture
def old_vault_path(home, tmp_path):
    """The default vault in format 1, with other tokens than today's. Its checkpoint and receipt are in `tmp_path`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(migrations, "SCHEMA", migrations.SCHEMA._replace(migrations=migrations.SCHEMA.migrations[:1]))
        for module in ingestion, transaction:
            patch.setattr(module, "build_index_columns", build_unfolded_columns)
        with reverie.open() as vault:
            message = Message("", "s1", START_TIME, "user", "")
            vault.ingest(
                [replace(message, id=str(n), text=f"Step {n} uses Quillmarsh{n} 憑證") for n in range(MESSAGE_COUNT)]
            )
            vault.remember(MEMORY_TEXT, "rule")
            receipt = vault.forget(vault.remember("A passing remark").memory.id)
            (tmp_path / "receipt.json").write_text(json.dumps(receipt.signed), encoding="utf-8")
            checkpoint = reverie.audit.checkpoints.sign_checkpoint(vault.store, receipt.signed["seq"])
            (tmp_path / "checkpoint.json").write_text(json.dumps(checkpoint), encoding="utf-8")
    return config.get_vault_path()


def fetch_rows(path, query):
    with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as db:
        return db.execute(query).fetchall()


def count_migrated_records(path):
    return fetch_rows(path, "SELECT count(*) FROM original_tokens")[0][0]


def test_open_old_vault_retokenizes_and_keeps_signed_documents_valid(old_vault_path, tmp_path):
    ledger_rows = fetch_rows(old_vault_path, "SELECT * FROM ledger")
    with reverie.open() as vault:
        assert [hit.text for hit in vault.recall("备份", mode="fast")] == [MEMORY_TEXT]
        assert vault.verify(tmp_path / "checkpoint.json", deep=True).problems == []
    assert count_migrated_records(old_vault_path) == MESSAGE_COUNT + 1
    assert fetch_rows(old_vault_path, "SELECT * FROM ledger")[: len(ledger_rows)] == ledger_rows
    (script,) = re.findall(r"```python\n(.*?)```", LEDGER_DOC_PATH.read_text(encoding="utf-8"), re.DOTALL)
    command = [sys.executable, "-c", script, old_vault_path, tmp_path / "checkpoint.json", tmp_path / "receipt.json"]
    assert subprocess.check_output(command, text=True) == "intact\n"


def test_open_frozen_vault_keeps_vectors_and_anchors(tmp_path):
    path = shutil.copy(FROZEN_VAULT_PATH, tmp_path)
    queries = "SELECT * FROM vectors", "SELECT * FROM edges", "SELECT * FROM versions"
    expected_rows = [fetch_rows(path, query) for query in queries]
    reverie.open(path).close()
    assert all(expected_rows)
    assert [fetch_rows(path, query) for query in queries] == expected_rows


def test_open_after_kill_in_migration_completes_it(old_vault_path):
    assert subprocess.run([sys.executable, "-c", KILL_SCRIPT, old_vault_path], check=False).returncode == 9
    with reverie.open(wait=1) as vault:
        assert count_migrated_records(old_vault_path) == retokenization.BATCH_SIZE
        assert vault.verify(deep=True).problems == []
    with reverie.open() as vault:
        assert count_migrated_records(old_vault_path) == MESSAGE_COUNT + 1
        assert vault.verify(deep=True).problems == []


def test_hook_on_old_vault_injects_without_retokenizing(old_vault_path, home):
    event = {"hook_event_name": "SessionStart", "cwd": str(home), "session_id": "s2"}
    command = [Path(sys.executable).with_name("reverie-hook"), "claude-code"]
    output = json.loads(subprocess.check_output(command, input=json.dumps(event), text=True))
    assert MEMORY_TEXT in output["hookSpecificOutput"]["additionalContext"]
    assert count_migrated_records(old_vault_path) == 0


@pytest.mark.parametrize("wait", [1, 60], ids=["pending", "migrated"])
def test_forget_in_old_vault_erases_earlier_tokens(old_vault_path, wait):
    with reverie.open(wait=wait) as vault:
        assert vault.forget(matching="Quillmarsh317").complete
        assert vault.forget(matching="资料库").complete
    with reverie.open() as vault:
        assert vault.verify(deep=True).problems == []
    assert find_files_containing("Quillmarsh317", MEMORY_TEXT) == []


@pytest.mark.parametrize("table_name", ["records", "original_tokens"])
def test_verify_after_migration_detects_edited_tokens(old_vault_path, table_name):
    reverie.open().close()
    execute_sql(old_vault_path, f"UPDATE {table_name} SET names = '_forged' WHERE rowid = 3")
    with reverie.open() as vault:
        assert [(problem.kind, problem.seq) for problem in vault.verify().problems] == [("edited", 3)]


def test_restore_old_backup_migrates_a_copy(old_vault_path, tmp_path):
    backup_path = Path(shutil.copy(old_vault_path, tmp_path / "backup.db"))
    for path in old_vault_path, tmp_path / "new.db":
        with reverie.open(path) as vault:
            vault.restore(backup_path)
            assert [hit.text for hit in vault.recall("备份", mode="fast")] == [MEMORY_TEXT]
            assert vault.verify(deep=True).problems == []
    assert fetch_rows(backup_path, "PRAGMA user_version") == [(1,)]


def test_recall_reads_mounted_old_vault_without_migrating_it(old_vault_path, tmp_path):
    with reverie.open(tmp_path / "reader.db") as reader:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(migrations, "migrate_vault", lambda *_: None)
            with reverie.open() as owner:
                owner.remember("Invoices are archived monthly")
                owner.grant(reader.path, None)
        reader.mount(old_vault_path)
        assert reader.recall("invoices archived", mode="fast")[0].text == "Invoices are archived monthly"
    assert fetch_rows(old_vault_path, "PRAGMA user_version") == [(1,)]
