"""Checkpoints: signed statements of the ledger's length and last hash."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reverie import signing
from reverie.database import get_current_time
from reverie.errors import InvalidInput
from reverie.filesystem import write_atomically
from reverie.storage import integrity

if TYPE_CHECKING:
    from reverie.storage.store import Store

CHECKPOINT_FORMAT = "reverie-checkpoint-1"
LEDGER_CLAIM_TYPES = {"vault": str, "seq": int, "hash": str, "at": str}
HEADER_BYTES = 64  # covers the `format` field, which is written first
MAX_SEQ = (1 << 63) - 1  # SQLite's largest integer


def get_latest_checkpoint_path(store: Store) -> Path:
    return store.sidecar_directory / "checkpoint.json"


def build_ledger_claims(store: Store, seq: int) -> dict[str, Any]:
    """Return the fields with which a checkpoint or a receipt identifies the ledger entry `seq`."""
    entry_hash = integrity.find_entry_hash(store, seq) or b""
    return {
        "vault": store.id,
        "seq": seq,
        "hash": entry_hash.hex(),
        "at": get_current_time().isoformat(timespec="seconds"),
    }


def sign_checkpoint(store: Store, seq: int) -> dict[str, Any]:
    """Sign the ledger up to `seq`, and store the result as the latest checkpoint."""
    claims = {"format": CHECKPOINT_FORMAT, **build_ledger_claims(store, seq)}
    document = signing.sign_document(store.sidecar_directory, claims)
    _write_document(document, get_latest_checkpoint_path(store))
    return document


def save_document(store: Store, document: dict[str, Any], path: Path) -> None:
    """Write a checkpoint or a receipt to `path`. Only a file of the same format is overwritten."""
    path = path.expanduser()
    if path.exists() and (path.samefile(store.path) or document["format"].encode() not in _read_header(path)):
        raise InvalidInput(f"{path} exists and is not a {document['format']} file; choose another path.")
    _write_document(document, path)


def read_checkpoint(path: Path) -> dict[str, Any]:
    return signing.read_signed_document(path, CHECKPOINT_FORMAT, LEDGER_CLAIM_TYPES)


def find_document_error(store: Store, document: dict[str, Any], expected_key: str | None) -> str | None:
    """Return why a checkpoint or a receipt is invalid for this vault, or None if it is valid."""
    if signature_error := signing.find_signature_error(store.sidecar_directory, document, expected_key):
        return signature_error
    seq = document["seq"]
    if document["vault"] != integrity.read_vault_id(store):
        return "it was signed for another vault"
    if not 0 <= seq <= MAX_SEQ or (entry_hash := integrity.find_entry_hash(store, seq)) is None:
        return f"it attests entry {seq:,}, which is missing: the ledger was truncated"
    return None if entry_hash.hex() == document["hash"] else f"the chain up to entry {seq:,} has been rewritten"


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)


def _write_document(document: dict[str, Any], path: Path) -> None:
    write_atomically(path, json.dumps(document, indent=2) + "\n")
