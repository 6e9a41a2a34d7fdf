import json
import random
import shutil

import pytest

import reverie
from reverie import Actor, Anchor, InvalidInput, NotAllowed, Settings, StorageError
from reverie.audit.checkpoints import get_latest_checkpoint_path
from reverie.filesystem import make_file_lock
from reverie.storage import ledger, vectors
from tests.support.governance import execute_sql, insert_memory, insert_message

TABLE_COLUMNS = [(table, name) for table, names in ledger.COLUMNS.items() for name in [*names.split(", "), "salt"]]
LEDGER_COLUMNS = ["at", "action", "actor", "part", "subject", "digest", "ends", "hash"]


@pytest.fixture(scope="module")
def template_path(tmp_path_factory):
    """A vault with rows in every table, and a history of edits and erasures."""
    path = tmp_path_factory.mktemp("template") / "vault.db"
    with reverie.open(path, settings=Settings()) as vault:
        for index in range(6):
            text = f"Ana said that server{index} runs in Porto. 部署在杭州"
            message_id = insert_message(vault, text, source="log.jsonl", line=index)
            anchor = Anchor(message_id, f"server{index} runs")
            memory_id = insert_memory(vault, f"server{index} runs in Porto", anchor, key=f"k{index}")
            vault.edit(memory_id, f"server{index} runs in Oslo")
            vault.request_erasure(message_id, reason="old")
        vault.forget(memory_id)
        with vault.store.write(Actor()):
            seqs = vault.store.fetch_column("SELECT seq FROM records")
            vectors.reset_vectors(vault.store, vectors.EmbeddingState("model", "fingerprint", 4))
            for tier, tier_seqs in ("message", seqs), ("memory", []):
                vectors.insert_vectors(
                    vault.store, tier, [(seq, bytes([seq % 256] * 4)) for seq in tier_seqs], max(seqs)
                )
        assert vault.verify(deep=True).ok
    return path


@pytest.fixture
def vault_path(template_path, tmp_path):
    return shutil.copy(template_path, tmp_path / "vault.db")


def find_problems(vault_path, **options):
    """Verify the vault, and return the (kind, id) of each problem."""
    with reverie.open(vault_path) as vault:
        result = vault.verify(**options)
    assert result.ok == (not result.problems)
    return {(problem.kind, problem.id) for problem in result.problems}


def pick_row(vault_path, table, columns, seed, where="1"):
    rows = execute_sql(vault_path, f"SELECT {columns} FROM {table} WHERE {where} ORDER BY 1")
    return random.Random(seed).choice(rows)


def get_id_column(table):
    return ledger.COLUMNS[table].split(",")[0]


def alter_cell(vault_path, table, column, seq):
    ((column_type,),) = execute_sql(vault_path, "SELECT type FROM pragma_table_info(?) WHERE name = ?", [table, column])
    ((old_value,),) = execute_sql(vault_path, f"SELECT {column} FROM {table} WHERE seq = ?", [seq])
    if column_type == "INTEGER":
        new_value = (old_value or 0) + 1000
    elif column_type == "BLOB":
        new_value = bytes(reversed(old_value or b"ab"))
    else:
        new_value = '{"x":1}' if column in ("detail", "body") else f"{old_value or ''}x"
    execute_sql(vault_path, f"UPDATE {table} SET {column} = ? WHERE seq = ?", [new_value, seq])


@pytest.mark.parametrize(("table", "column"), TABLE_COLUMNS)
def test_verify_with_edited_column_reports_the_record(vault_path, table, column):
    seq, id = pick_row(vault_path, table, f"seq, {get_id_column(table)}", seed=table + column)
    alter_cell(vault_path, table, column, seq)
    problems = find_problems(vault_path)
    assert ("edited", id) in problems
    assert {problem_id for _, problem_id in problems} <= {id, f"{id}x"}


@pytest.mark.parametrize("column", LEDGER_COLUMNS)
def test_verify_with_edited_ledger_column_reports_the_record(vault_path, column):
    seq, id = pick_row(vault_path, "ledger", "seq, subject", seed=column, where="seq IN (SELECT seq FROM records)")
    alter_cell(vault_path, "ledger", column, seq)
    problems = find_problems(vault_path)
    assert ("chain", id) in problems
    assert {problem_id for _, problem_id in problems} <= {id, f"{id}x"}


@pytest.mark.parametrize("table", ledger.COLUMNS)
def test_verify_distinguishes_removed_inserted_and_reordered_rows(template_path, tmp_path, table):
    columns, id_column = ledger.COLUMNS[table], get_id_column(table)
    rows = execute_sql(template_path, f"SELECT seq, {id_column} FROM {table} ORDER BY seq")
    (first_seq, first_id), *_, (last_seq, last_id) = rows
    forged_columns = columns.replace(id_column, "'forged'", 1)
    forged_row_query = f"SELECT 9999, salt, {forged_columns} FROM {table} WHERE seq = {first_seq}"
    swap_statement = "; ".join(
        f"UPDATE {table} SET seq = {new_seq} WHERE seq = {old_seq}"
        for old_seq, new_seq in [(first_seq, 0), (last_seq, first_seq), (0, last_seq)]
    )
    for expected_kind, statement, expected_ids in [
        ("removed", f"DELETE FROM {table} WHERE seq = {last_seq}", {last_id}),
        ("inserted", f"INSERT INTO {table} (seq, salt, {columns}) {forged_row_query}", {"forged"}),
        ("reordered", swap_statement, {first_id, last_id}),
    ]:
        vault_path = shutil.copy(template_path, tmp_path / f"{expected_kind}.db")
        execute_sql(vault_path, statement)
        assert {id for kind, id in find_problems(vault_path) if kind == expected_kind} == expected_ids


def test_verify_with_missing_ledger_entry_reports_the_record(vault_path):
    seq, id = pick_row(vault_path, "records", "seq, id", seed=1, where="seq > 1")
    execute_sql(vault_path, "DELETE FROM ledger WHERE seq = ?", [seq])
    assert find_problems(vault_path) == {("chain", id), ("inserted", id)}


def test_verify_with_reinserted_erased_row_reports_the_record(vault_path):
    (row,) = execute_sql(vault_path, "SELECT * FROM edges ORDER BY seq LIMIT 1")
    source_id = row[1]
    with reverie.open(vault_path) as vault:
        vault.forget(source_id)
    execute_sql(vault_path, f"INSERT INTO edges VALUES ({', '.join('?' * len(row))})", row)
    assert find_problems(vault_path) == {("inserted", source_id)}


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO search (search, rowid, terms, names, tags) SELECT 'delete', seq, terms, names, tags FROM records"
        " WHERE seq = ?",
        "INSERT INTO search (rowid, terms) VALUES (?, 'forged')",
        "UPDATE vectors SET embedding = x'7f7f7f7f' WHERE record = ?",
        "DELETE FROM vectors WHERE record = ?",
    ],
)
def test_verify_with_altered_index_entry_reports_the_record(vault_path, statement):
    seq, id = pick_row(vault_path, "records", "seq, id", seed=statement)
    execute_sql(vault_path, statement, [seq])
    assert find_problems(vault_path) == {("index", id)}


def test_verify_with_old_version_marked_latest_reports_the_record(vault_path):
    (id,) = pick_row(vault_path, "versions", "id", seed=3)
    execute_sql(vault_path, "UPDATE versions SET latest = NOT latest WHERE id = ?", [id])
    assert find_problems(vault_path) == {("edited", id)}


@pytest.mark.parametrize(
    ("statement", "expected_kind"),
    [
        ("DROP TRIGGER erase_vectors", "schema"),
        ("DROP VIEW memories; CREATE VIEW memories AS SELECT * FROM wordings", "schema"),
        ("INSERT INTO search (search, rank) VALUES ('secure-delete', 0)", "schema"),
        ("DROP TABLE edges", "damaged"),
        ("UPDATE vault SET id = 'v0'", "chain"),
        ("UPDATE search_data SET block = zeroblob(length(block)) WHERE id > 10", "index"),
        ("INSERT INTO vectors VALUES (9999, x'00', 0)", "index"),
        ("UPDATE records SET text = CAST(x'ff' AS TEXT), id = CAST(x'fe' AS TEXT) WHERE seq = 1", "edited"),
    ],
)
def test_verify_with_other_tampering_reports_without_raising(vault_path, statement, expected_kind):
    execute_sql(vault_path, statement)
    assert expected_kind in {kind for kind, _ in find_problems(vault_path)}


def test_verify_detects_truncated_ledger_only_with_checkpoint(vault_path, template_path, tmp_path):
    with reverie.open(vault_path) as vault:
        insert_message(vault, "One more thing")
        vault.checkpoint(checkpoint_path := tmp_path / "checkpoint.json")
    shutil.copy(template_path, vault_path)
    assert find_problems(vault_path) == {("checkpoint", None)}
    get_latest_checkpoint_path(vault.store).unlink()
    with reverie.open(vault_path) as vault:
        assert vault.verify().ok
        assert "truncated" in vault.verify(checkpoint_path).problems[0].detail


def test_verify_detects_recomputed_chain_only_with_checkpoint(vault_path, tmp_path):
    with reverie.open(vault_path) as vault:
        vault.checkpoint(checkpoint_path := tmp_path / "checkpoint.json")
        get_latest_checkpoint_path(vault.store).unlink()
        execute_sql(vault_path, "UPDATE ledger SET actor = 'agent' WHERE seq = 2")
        entry_hash = ledger.compute_genesis_hash(vault.store.id)
        for seq, *columns, _ in execute_sql(vault_path, "SELECT * FROM ledger ORDER BY seq"):
            entry_hash = ledger.compute_entry_hash(entry_hash, seq, *columns)
            vault.store.fetch_rows("UPDATE ledger SET hash = ? WHERE seq = ?", [entry_hash, seq])
        assert vault.verify().ok
        assert "rewritten" in vault.verify(checkpoint_path).problems[0].detail


def test_verify_requires_valid_checkpoint_signed_by_expected_key(vault, tmp_path):
    insert_message(vault, "Hello")
    document = vault.checkpoint(checkpoint_path := tmp_path / "checkpoint.json")
    assert vault.verify(checkpoint_path, key=document["key"]).vouched == document["seq"]
    wrong_key = "00" * 32
    assert wrong_key in vault.verify(checkpoint_path, key=wrong_key).problems[0].detail
    checkpoint_path.write_text(json.dumps(document | {"seq": 0}), encoding="utf-8")
    assert "signature" in vault.verify(checkpoint_path).problems[0].detail
    for content in "", "[]", json.dumps(document | {"seq": "1"}):
        checkpoint_path.write_text(content, encoding="utf-8")
        with pytest.raises(InvalidInput):
            vault.verify(checkpoint_path)


def test_checkpoint_to_vault_path_raises_and_writes_nothing(vault):
    insert_message(vault, "Hello")
    document = vault.checkpoint()
    with pytest.raises(InvalidInput, match=document["format"]):
        vault.checkpoint(vault.path)
    assert document["key"].encode() not in vault.path.read_bytes()


def test_verify_with_new_only_checks_entries_after_checkpoint(vault):
    old_id = insert_message(vault, "Before")
    with pytest.raises(InvalidInput, match="new_only"):
        vault.verify(new_only=True)
    vault.checkpoint()
    new_id, unindexed_id = insert_message(vault, "After"), insert_message(vault, "Later still")
    result = vault.verify(new_only=True)
    assert result.ok
    assert result.entries == 2
    execute_sql(vault.path, "UPDATE records SET text = 'Forged' WHERE seq < 3")
    execute_sql(vault.path, "INSERT INTO search (search, rowid, terms) VALUES ('delete', 3, 'later')")
    assert {problem.id for problem in vault.verify(new_only=True).problems} == {new_id, unindexed_id}
    assert {problem.id for problem in vault.verify().problems} == {old_id, new_id, unindexed_id}
    stored_checkpoint = get_latest_checkpoint_path(vault.store).read_bytes()
    with pytest.raises(StorageError):
        vault.checkpoint()
    assert get_latest_checkpoint_path(vault.store).read_bytes() == stored_checkpoint


def test_verify_with_deep_detects_row_missing_from_table_index(vault_path):
    edit_index_definition = (
        "PRAGMA writable_schema = ON;"
        " UPDATE sqlite_schema SET sql = replace(sql, ?, ?) WHERE name = 'records_by_session'"
    )
    execute_sql(vault_path, edit_index_definition, ["IS NOT NULL", "IS NOT NULL AND turn != 2"])
    execute_sql(vault_path, "REINDEX records_by_session")
    execute_sql(vault_path, edit_index_definition, ["IS NOT NULL AND turn != 2", "IS NOT NULL"])
    assert find_problems(vault_path, deep=True) == {("damaged", None)}


def test_verify_if_due_runs_once_a_day_from_level_3(vault):
    insert_message(vault, "Hello")
    with reverie.open(settings=Settings(level=2)) as level_2_vault:
        assert level_2_vault.verify_if_due() is None
        assert level_2_vault.last_verification() is None
        assert level_2_vault.forget(insert_message(level_2_vault, "Goodbye")).signed is None
    result = vault.verify_if_due()
    assert result.ok
    assert vault.last_verification().ok
    assert vault.verify().vouched == result.head
    assert vault.verify_if_due() is None


def test_log_records_every_action_without_text(vault, tmp_path):
    agent = vault.acting_as(Actor("agent", "codex", "shop"))
    rule_id = agent.remember("Always use pnpm", kind="rule", scope="shop").memory.id
    vault.approve(rule_id)
    vault.edit(rule_id, "Always use yarn")
    vault.export(tmp_path / "all.jsonl")
    vault.forget(rule_id)
    assert {"write", "approve", "update", "export", "erase"} <= {entry.action for entry in vault.log(100)}
    assert [entry.actor for entry in vault.log(id=rule_id, action="write", before=3)] == ["agent"] * 2
    ledger_dump = repr(execute_sql(vault.path, "SELECT * FROM ledger"))
    for word in "pnpm", "shop", "codex":
        assert word not in ledger_dump


@pytest.mark.parametrize("method_name", ["verify", "log", "checkpoint", "receipts"])
def test_audit_method_as_agent_raises_not_allowed(vault, method_name):
    with pytest.raises(NotAllowed):
        getattr(vault.acting_as(Actor("agent", "codex", "shop")), method_name)()


def test_verify_while_another_connection_writes_needs_no_write_lock(vault_path):
    with reverie.open(vault_path) as writer, reverie.open(vault_path, wait=0) as vault, writer.store.write(Actor()):
        assert vault.verify(deep=True).ok


def test_verify_with_unknown_index_version_reports_the_index(vault_path):
    execute_sql(vault_path, "UPDATE search_config SET v = 99 WHERE k = 'version'")
    assert ("index", None) in find_problems(vault_path)


def test_verify_if_due_while_another_process_verifies_returns_none(vault):
    with make_file_lock(vault.store.sidecar_directory, "verify"):
        assert vault.verify_if_due() is None
    assert vault.verify_if_due().ok
