"""Apply the person's resolution of a conflict."""

from dataclasses import dataclass, replace

from reverie.errors import InvalidInput, NotFound
from reverie.memories.conflicts import close_conflict, get_side_ids
from reverie.memories.validity import get_effective_time, shadow_memory, supersede_memory
from reverie.storage import notes
from reverie.storage.transaction import Transaction
from reverie.types import Anchor, Memory


@dataclass
class Resolution:
    id: str
    decision: str  # the argument for `undo`
    memories: list[Memory]  # those that remain active


def resolve_conflict(tx: Transaction, id: str, keep: str | None, text: str | None) -> Resolution:
    """Keep "old", "new" or "both", or replace both sides with `text`. A single remaining memory is confirmed."""
    if keep not in ("old", "new", "both", None):
        raise InvalidInput(f"keep must be 'old', 'new' or 'both', not {keep!r}.")
    if (keep is None) == (text is None):
        raise InvalidInput("Exactly one of keep ('old', 'new' or 'both') and text is required to resolve a conflict.")
    note = notes.find_note(tx.store, id)
    if note is None or note.type != "conflict" or note.state != "open":
        raise NotFound(f"There is no open conflict {id}; `reverie conflicts` lists them.")
    old, new = map(tx.get_memory, get_side_ids(note))
    basis = f"the person kept {keep} in {id}" if keep else f"the person reworded {id}"
    with tx.record_decision("resolve", basis, note.scope) as decision_id:
        close_conflict(tx, note, "resolved")
        if text is not None:
            retained_ids = [_add_replacement(tx, old, new, text).id]
        else:
            retained_ids = {"old": [old.id], "new": [new.id], "both": [old.id, new.id]}[str(keep)]
        if keep != "both":
            winner = tx.update_memory(retained_ids[0], confirmed=True)
            for side in old, new:
                if side.id != winner.id:
                    supersede_or_shadow(tx, tx.get_memory(side.id), tx.get_memory(winner.id))
    return Resolution(id, decision_id, [tx.get_memory(retained_id) for retained_id in retained_ids])


def _add_replacement(tx: Transaction, old: Memory, new: Memory, text: str) -> Memory:
    timestamp = max(tx.now, get_effective_time(new))
    replacement = replace(
        new,
        id="",
        text=text,
        scope=new.scope or old.scope,
        origin="person",
        author=tx.actor.label,
        confidence=1.0,
        observed_at=timestamp,
        valid_from=timestamp,
        valid_to=None,
        disputed=False,
        anchors=[Anchor(old.id), Anchor(new.id)],
    )
    return tx.add_memory(replacement)


def supersede_or_shadow(tx: Transaction, loser: Memory, winner: Memory) -> None:
    if winner.scope and not loser.scope:
        shadow_memory(tx, winner.id, loser.id)
    else:  # a loser that is newer than the winner gets an empty validity interval
        supersede_memory(tx, loser, winner, max(get_effective_time(winner), loser.valid_from))
