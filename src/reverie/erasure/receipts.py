"""Signed erasure receipts. A receipt contains ids and a ledger position, and no text, name or path."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reverie import signing
from reverie.audit import checkpoints
from reverie.erasure.purge import is_purge_complete
from reverie.errors import NotFound
from reverie.storage import records
from reverie.storage.notes import COPY, RECEIPT, list_notes
from reverie.storage.validation import generate_id

if TYPE_CHECKING:
    from reverie.storage.store import Store
    from reverie.storage.transaction import Transaction

RECEIPT_FORMAT = "reverie-receipt-1"
RECEIPT_FIELD_TYPES = checkpoints.LEDGER_CLAIM_TYPES | {
    "id": str,
    "erased": list,
    "redacted": list,
    "out_of_reach": list,
}
QUARANTINE_SUFFIX = ".damaged"  # of an unreadable vault file that a restore moved to the sidecar directory


@dataclass
class ReceiptCheck:
    ok: bool
    problems: list[str]
    signed: dict[str, Any]
    unconfirmed: list[str] = field(default_factory=list)


def list_copy_paths(store: Store) -> list[str]:
    """Return the paths of the vault's exports, backups and quarantined files."""
    paths = [COPY.get_body(note)["path"] for note in list_notes(store, COPY.name)]
    return list(dict.fromkeys([*paths, *map(str, _list_quarantined_files(store))]))


def describe_external_copies(store: Store, source_file_count: int) -> list[str]:
    """Return a receipt's `out_of_reach` lines: the copies that an erasure cannot modify."""
    lines = [f"the agent's own transcript, or any other file that the text was read from ({source_file_count} known)"]
    copy_notes = list_notes(store, COPY.name)
    for copy_kind in "export", "backup":
        if timestamps := [note.at for note in copy_notes if note.state == copy_kind]:
            lines.append(f"earlier {copy_kind}s: {len(timestamps)}, the last on {max(timestamps):%Y-%m-%d}")
    if _list_quarantined_files(store):
        lines.append("a damaged vault file that a restore set aside")
    return [*lines, "copies made outside Reverie, such as file-system snapshots, and what a model was sent"]


def issue_receipt(
    tx: Transaction, erased_ids: list[str], redacted_ids: list[str], out_of_reach: list[str]
) -> dict[str, Any]:
    claims = {
        "format": RECEIPT_FORMAT,
        "id": generate_id("n"),
        **checkpoints.build_ledger_claims(tx.store, tx.seq),
        "erased": erased_ids,
        "redacted": redacted_ids,
        "out_of_reach": out_of_reach,
    }
    document = signing.sign_document(tx.store.sidecar_directory, claims)
    tx.add_note(RECEIPT.name, document, id=document["id"], action="receipt")
    return document


def verify_receipt(store: Store, id_or_path: str | Path, expected_key: str | None) -> ReceiptCheck:
    """Verify a receipt's signature and ledger position, and that its records are still erased."""
    if notes := list_notes(store, RECEIPT.name, id=str(id_or_path)):
        document = RECEIPT.get_body(notes[0])
    elif Path(id_or_path).exists():
        document = signing.read_signed_document(Path(id_or_path), RECEIPT_FORMAT, RECEIPT_FIELD_TYPES)
    else:
        raise NotFound(f"{id_or_path} is neither a receipt id nor a file; `reverie receipt` lists the receipts.")
    if error := checkpoints.find_document_error(store, document, expected_key):
        return ReceiptCheck(ok=False, problems=[f"The receipt is invalid: {error}."], signed=document)
    problems = [f"{id} is in the vault again." for id in records.get_labels(store, document["erased"], 0)]
    if not is_purge_complete(store):
        problems.append("A purge is pending: old pages or generated files may still contain erased text.")
    return ReceiptCheck(ok=not problems, problems=problems, signed=document)


def _list_quarantined_files(store: Store) -> list[Path]:
    return sorted(store.sidecar_directory.glob(f"*{QUARANTINE_SUFFIX}"))
