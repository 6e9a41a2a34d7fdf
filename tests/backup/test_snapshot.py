import threading

import pytest

import reverie
from reverie import Actor, Anchor, InvalidInput, NotAllowed, NotFound, config
from reverie.filesystem import get_study_path
from reverie.storage import ledger
from tests.support.governance import (
    dump_portable_rows,
    execute_sql,
    find_files_containing,
    insert_memory,
    insert_message,
)


@pytest.mark.parametrize("method_name", ["export", "backup"])
def test_copy_to_existing_or_internal_path_raises(vault, tmp_path, method_name):
    (existing_path := tmp_path / "existing").write_text("mine", encoding="utf-8")
    for path, overwrite in (
        (existing_path, False),
        (vault.path, True),
        (config.get_home_directory() / "copy", True),
        (tmp_path, True),
    ):
        with pytest.raises(InvalidInput):
            getattr(vault, method_name)(path, overwrite=overwrite)
    assert existing_path.read_text(encoding="utf-8") == "mine"


@pytest.mark.parametrize("method_name", ["export", "backup", "restore", "import_export"])
def test_backup_method_as_agent_raises_not_allowed(vault, tmp_path, method_name):
    with pytest.raises(NotAllowed):
        getattr(vault.acting_as(Actor("agent", "codex")), method_name)(tmp_path / "new")


def test_restore_reverts_rows_and_continues_the_ledger(vault, sample_ids, tmp_path):
    vault.backup(backup_path := tmp_path / "backup.db")
    expected_rows = dump_portable_rows(vault)
    vault.edit(sample_ids.tea, "Likes coffee")
    vault.approve(vault.pending()[0].id)
    vault.resolve(vault.conflicts()[0].id, "old")
    insert_message(vault, "Said after the backup")
    vault.checkpoint(checkpoint_path := tmp_path / "checkpoint.json")
    with reverie.open() as other_handle:
        for _ in range(2):
            assert not vault.restore(backup_path).replaced
            assert dump_portable_rows(other_handle) == expected_rows
            assert other_handle.get(sample_ids.tea).text == "Likes green tea"
            assert not other_handle.recall("coffee", mode="fast")
    assert vault.verify(checkpoint_path, deep=True).ok
    assert vault.log(action="restore")


@pytest.mark.parametrize("is_tampered", [False, True])
def test_restore_reapplies_later_erasures(vault, sample_ids, tmp_path, is_tampered):
    dependent_id = insert_memory(vault, "Keep Quillmarsh quiet", Anchor(sample_ids.secret))
    vault.backup(backup_path := tmp_path / "backup.db")
    receipt = vault.forget(sample_ids.secret)
    if is_tampered:
        execute_sql(vault.path, "UPDATE versions SET confidence = 1")

    result = vault.restore(backup_path)

    assert result.reapplied == 3
    assert result.replaced == is_tampered
    assert vault.get(sample_ids.secret) is None
    assert vault.get(dependent_id) is None
    assert not find_files_containing("quillmarsh")
    assert vault.get(sample_ids.tea).anchors[0].quote == "I like tea"
    assert vault.get(sample_ids.tea).confidence == 1
    assert vault.verify(deep=True).ok
    assert vault.log(action="restore")
    assert vault.check_receipt(receipt.id).ok != is_tampered
    assert vault.restore(backup_path).reapplied == 3
    assert not find_files_containing("quillmarsh")


def test_backup_during_writes_restores_into_new_vault(vault, sample_ids, other_vault, tmp_path):
    vault.suggest_learning("Event sourcing", "it came up")
    stop_event = threading.Event()

    def write_until_stopped():
        while not stop_event.is_set():
            vault.remember(f"Counter at {ledger.get_head_seq(vault.store)}", key="counter")
            stop_event.wait(0.001)

    (writer := threading.Thread(target=write_until_stopped)).start()
    try:
        backup = vault.backup(tmp_path / "backup.db")
    finally:
        stop_event.set()
        writer.join()
    assert other_vault.restore(backup.path).replaced
    assert other_vault.get(sample_ids.tea) == vault.get(sample_ids.tea)
    assert other_vault.verify(deep=True).ok
    study_path = get_study_path(other_vault.store.sidecar_directory)
    assert execute_sql(study_path, "SELECT topic FROM suggestions") == [("Event sourcing",)]
    assert insert_message(other_vault, "It can be written")
    assert other_vault.verify().ok


@pytest.mark.usefixtures("sample_ids")
def test_restore_invalid_backup_changes_nothing(vault, other_vault, tmp_path):
    insert_message(other_vault, "Another tenant")
    other_vault.backup(tmp_path / "foreign.db")
    execute_sql(vault.backup(tmp_path / "forged.db").path, "UPDATE records SET text = 'Forged'")
    (tmp_path / "corrupt.db").write_bytes(b"junk" * 500)
    (tmp_path / "empty.db").touch()
    expected_rows = dump_portable_rows(vault)
    for name in "foreign", "forged", "corrupt", "empty", "missing":
        with pytest.raises(NotFound if name in ("empty", "missing") else InvalidInput):
            vault.restore(tmp_path / f"{name}.db")
    assert dump_portable_rows(vault) == expected_rows
