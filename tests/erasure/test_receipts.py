import json

import pytest

import reverie
from reverie import NotFound, config
from tests.support.governance import SECRET_TEXT, execute_sql, insert_message


@pytest.fixture
def receipt(vault, tmp_path):
    """The receipt for an imported message that was exported and backed up before its erasure."""
    message_id = insert_message(vault, SECRET_TEXT, source="/logs/talk.jsonl")
    vault.export(tmp_path / "all.jsonl")
    vault.backup(tmp_path / "all.db")
    return vault.forget(message_id)


def write_receipt(directory, document):
    path = directory / "receipt.json"
    path.write_text(json.dumps(document), encoding="utf-8")
    return path


def test_receipt_lists_external_copies(receipt, tmp_path):
    for copy_kind in "transcript", "exports", "backups":
        assert copy_kind in " ".join(receipt.signed["out_of_reach"])
    assert set(receipt.files) == {"/logs/talk.jsonl", str(tmp_path / "all.jsonl"), str(tmp_path / "all.db")}


def test_check_receipt_accepts_id_or_file(vault, receipt, tmp_path):
    assert vault.receipts() == [receipt.signed]
    assert vault.check_receipt(receipt.id).ok
    assert vault.check_receipt(write_receipt(tmp_path, receipt.signed)).ok


def test_check_receipt_of_another_vault_fails(receipt, tmp_path):
    with reverie.open(config.get_vault_path("other")) as other_vault:
        assert not other_vault.check_receipt(write_receipt(tmp_path, receipt.signed)).ok


def test_check_receipt_with_reinserted_record_reports_its_id(vault, receipt, tmp_path):
    (row,) = execute_sql(tmp_path / "all.db", "SELECT * FROM records")
    execute_sql(vault.path, f"INSERT INTO records VALUES ({', '.join('?' * len(row))})", row)
    (problem,) = vault.check_receipt(write_receipt(tmp_path, receipt.signed)).problems
    assert receipt.erased[0] in problem


def test_check_receipt_with_edited_claim_reports_the_signature(vault, receipt, tmp_path):
    assert "signature" in vault.check_receipt(write_receipt(tmp_path, receipt.signed | {"erased": []})).problems[0]


def test_check_receipt_with_unknown_id_raises_not_found(vault, receipt):
    with pytest.raises(NotFound):
        vault.check_receipt("n0000")
