"""Local memories derived from shared ones. Each is anchored to a source note, through which an erasure finds it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from reverie.database import to_epoch_microseconds
from reverie.errors import InvalidInput
from reverie.memories import review, validity, writer
from reverie.memories.votes import INITIAL_RULE_VOTES
from reverie.sharing import mounts
from reverie.storage import ledger, memories
from reverie.storage.edges import list_edges
from reverie.storage.notes import SHARED_SOURCE, Note, find_note_by_key, list_notes
from reverie.storage.validation import hash_normalized_text
from reverie.text.equivalence import is_same_text
from reverie.types import PUBLISHED_DETAIL_KEYS, Actor, Anchor, Memory

if TYPE_CHECKING:
    from reverie.storage.store import Store
    from reverie.storage.transaction import Transaction

SOURCE_CHANGED_REASON = "it no longer holds in these words"

type ForgetCallback = Callable[[Sequence[str]], list[str]]  # erases records by id, and returns every erased id


def _ensure_source_note(tx: Transaction, source: Memory) -> Note:
    existing_note = find_note_by_key(tx.store, SHARED_SOURCE.name, source.id)
    return existing_note or tx.add_note(SHARED_SOURCE.name, key=source.id, scope=source.scope)


def create_source_anchor(tx: Transaction, source: Memory, quote: str) -> Anchor:
    """`quote` is validated but not stored, since the text belongs to another vault."""
    if quote not in source.text:
        raise InvalidInput(f"The quote does not occur in {source.id}; it must be an exact substring.")
    return Anchor(_ensure_source_note(tx, source).id, reference=source.id)


def get_mounted_text_version(memory: Memory) -> str:
    """Return a token that changes with the text of a mounted vault's `memory`, without revealing the text."""
    return str(to_epoch_microseconds(memory.observed_at))


def adopt_memory(tx: Transaction, source: Memory, text_version: str, *, trusted: bool = False) -> Memory:
    """Store a confirmed copy of `source`. A duplicate that the vault confirmed independently is returned unlinked."""
    note, text_hash = _ensure_source_note(tx, source), hash_normalized_text(source.text)
    duplicates = (
        memory
        for memory in memories.list_memories_by_text_hash(tx.store, text_hash, source.scope)
        if is_same_text(memory.text, source.text)
    )
    local_memory = next((memory for memory in duplicates if memory.status == "active" and memory.confirmed), None)
    if local_memory and local_memory.id != SHARED_SOURCE.get_body(note).get("copy"):
        return local_memory
    if local_memory is None:
        release_copy(tx, note, "it was reworded")
        copy = replace(
            source,
            id="",
            status="active",
            confirmed=True,
            disputed=False,
            votes=INITIAL_RULE_VOTES if source.kind == "rule" else 0,
            detail={key: source.detail[key] for key in PUBLISHED_DETAIL_KEYS if key in source.detail}
            | {"adopted": source.id},
            anchors=[Anchor(note.id, reference=source.id)],
        )
        local_memory = writer.reconcile_approved_memory(tx, tx.add_memory(copy, "approve")).memory
    tx.update_note(note.id, body={"copy": local_memory.id, "wording": text_version, "trusted": trusted})
    return local_memory


def release_copy(tx: Transaction, source_note: Note, reason: str) -> None:
    """Unlink an outdated copy. Retire it if its source is trusted; otherwise queue a request to retire it."""
    link = SHARED_SOURCE.get_body(source_note)
    copy = memories.find_memory(tx.store, link.get("copy", ""))
    if copy and copy.status == "active":
        if link["trusted"]:
            validity.retire_memory(tx, copy.id)
        else:
            review.request_operation(tx, "retire", [copy.id], f"Adopted from {source_note.key}, where {reason}.")
    tx.update_note(source_note.id, body={})


def erase_derived_records(store: Store, source_notes: Collection[Note], forget: ForgetCallback) -> list[str]:
    """Erase `source_notes` and the records derived from them, and return the ids that `forget` erased."""
    if not source_notes:
        return []
    edges = list_edges(store, relation="derived_from", target=[note.id for note in source_notes])
    derived_ids = list(dict.fromkeys(edge.source for edge in edges))
    erased_ids = forget(derived_ids) if derived_ids else []
    with store.write(Actor()) as tx:
        tx.erase_records(note.id for note in source_notes)
    return erased_ids


def propagate_mount_changes(store: Store, forget: ForgetCallback) -> list[str]:
    """Apply the erasures and edits of mounted vaults, even after a grant has ended. Return the erased ids."""
    erased_ids = []
    for name, source_store in mounts.iter_source_stores(store):
        notes = {
            note.key.partition("@")[0]: note
            for note in list_notes(store, SHARED_SOURCE.name)
            if note.key.partition("@")[2] == name
        }
        sources = {
            memory.id: memory for memory in memories.list_memories_by_id(source_store, list(notes), anchors=False)
        }
        if missing_ids := notes.keys() - sources.keys():
            erased_notes = [
                notes[source_id] for source_id in missing_ids & ledger.get_erased_memory_ids(source_store, 0)
            ]
            erased_ids += erase_derived_records(store, erased_notes, forget)
        for source_id, source in sources.items():
            text_version = get_mounted_text_version(source) if source.status == "active" else None
            if (link := SHARED_SOURCE.get_body(notes[source_id])) and link["wording"] != text_version:
                with store.write(Actor()) as tx:
                    release_copy(tx, notes[source_id], SOURCE_CHANGED_REASON)
    return erased_ids
