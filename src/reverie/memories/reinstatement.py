"""Returns a superseded, retired or rejected memory to its previous status."""

from reverie.errors import InvalidInput
from reverie.memories.conflicts import find_conflict_note, flag_conflict, refresh_disputes
from reverie.memories.duplicates import list_same_text_memories
from reverie.memories.history import get_history
from reverie.storage import edges, memories
from reverie.storage.transaction import Transaction
from reverie.text.equivalence import is_same_text
from reverie.types import Memory

_CURRENT_STATUSES = ("active", "pending")


def reinstate_memory(tx: Transaction, memory: Memory) -> Memory:
    """A successor stays active, in an open conflict with `memory`: only the person knows whether both hold."""
    _validate_reinstatement(tx, memory)
    history = get_history(tx.store, memory.id)
    previous = next((version for version in reversed(history.versions) if version.status in _CURRENT_STATUSES), None)
    status, valid_to = (previous.status, previous.valid_to) if previous else ("active", None)
    with tx.record_decision("reinstate", f"the person reinstated {memory.id}", memory.scope):
        reinstated = tx.update_memory(
            memory.id,
            status=status,
            valid_to=valid_to if valid_to and valid_to > tx.now else None,
            detail={key: value for key, value in memory.detail.items() if key != "merged_into"},
        )
        lineage_ids = [other.id for other in history.lineage]
        tx.remove_edges(edges.list_edges(tx.store, source=lineage_ids, relation="supersedes", target=memory.id))
        for other in history.lineage:
            if other.status == status == "active":
                _open_conflict(tx, reinstated, other)
    return tx.get_memory(memory.id)


def _validate_reinstatement(tx: Transaction, memory: Memory) -> None:
    if memory.status in _CURRENT_STATUSES:
        raise InvalidInput(f"{memory.id} is {memory.status} already.")
    if memory.pinned and memories.find_block(tx.store, memory.pinned, memory.scope):
        raise InvalidInput(f"Another core block is named {memory.pinned!r}; remove that one first.")
    require_unique_text(tx, memory)


def require_unique_text(tx: Transaction, memory: Memory) -> None:
    for other in list_same_text_memories(tx.store, memory):
        if other.id != memory.id and other.status in _CURRENT_STATUSES and is_same_text(other.text, memory.text):
            raise InvalidInput(f"The memory {other.id} already has this text.")


def _open_conflict(tx: Transaction, old: Memory, new: Memory) -> None:
    if note := find_conflict_note(tx.store, old.id, new.id):
        tx.update_note(note.id, state="open")
        refresh_disputes(tx, [old.id, new.id])
    else:
        flag_conflict(tx, old, new, "contradiction", "it had replaced a reinstated memory")
