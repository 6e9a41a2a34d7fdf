"""Propagates changes from the mirror to the vault: erasures, trusted members' memories, edits and rulings."""

from collections.abc import Collection, Sequence
from itertools import batched
from typing import NamedTuple

from reverie.memories import review
from reverie.sharing import adoption
from reverie.sharing.adoption import SOURCE_CHANGED_REASON, ForgetCallback
from reverie.sharing.hub import projection
from reverie.sharing.hub.member import Member
from reverie.sharing.hub.protocol import ERASED
from reverie.storage import ledger, memories
from reverie.storage.notes import REQUEST, SHARED_SOURCE, list_notes
from reverie.types import Actor

REFS_PER_TRANSACTION = 500
_OVERRULED_PREFIX = "Overruled on the hub by ruling "  # stored in vaults and mirrors, so it must not change


class Overruling(NamedTuple):
    """A ruling against one of the vault's memories. It is stored as the reason of a request to retire the memory."""

    memory_id: str
    ruling_id: str

    def format_reason(self, member: Member) -> str:
        ref = member.make_ref(self.memory_id)
        return f"{_OVERRULED_PREFIX}{self.ruling_id}; `reverie trace --recompute {ref}` shows the grounds."


def parse_overruling(memory_id: str, reason: str) -> Overruling | None:
    """Invert `Overruling.format_reason`; return None for any other `reason`."""
    if not reason.startswith(_OVERRULED_PREFIX):
        return None
    return Overruling(memory_id, reason.removeprefix(_OVERRULED_PREFIX).partition(";")[0])


def propagate_hub_changes(member: Member, forget: ForgetCallback) -> list[str]:
    """Return the ids of the records that were erased in the vault."""
    mirror, store, trusted_names = member.mirror, member.store, member.list_opt_ins("trust")
    cursor, last_change = mirror.get_state("followed"), mirror.get_last_change()
    # A restored vault may contain erased copies again, and a change of trust affects every row.
    is_cursor_valid = (
        cursor
        and cursor["trusted"] == trusted_names
        and ledger.find_entry_hash_hex(store, cursor["seq"]) == cursor["hash"]
    )
    changed_rows = mirror.list_changed_memories(cursor["change"] if is_cursor_valid else 0, last_change)
    writers_by_ref = {ref: writer for ref, writer, _ in changed_rows if writer != member.name}
    notes = (
        {note.key: note for note in list_notes(store, SHARED_SOURCE.name, key=writers_by_ref)} if writers_by_ref else {}
    )

    erased_sources = [notes[row.ref] for row in mirror.list_rows_by_ref(notes) if row.state == ERASED]
    if erased_sources:
        with member.write_mirror():
            mirror.set_state("erased_in_vault", True)
    erased_ids = adoption.erase_derived_records(store, erased_sources, forget)
    refs = [ref for ref, writer in writers_by_ref.items() if writer in trusted_names or ref in notes]
    for ref_batch in batched(refs, REFS_PER_TRANSACTION, strict=False):
        _update_adopted_copies(member, ref_batch, trusted_names)
    _update_retirement_requests(member)
    ledger_seq = ledger.get_head_seq(store)
    with member.write_mirror():
        ledger_hash = ledger.find_entry_hash_hex(store, ledger_seq)
        mirror.set_state(
            "followed", {"change": last_change, "trusted": trusted_names, "seq": ledger_seq, "hash": ledger_hash}
        )
    return erased_ids


def _update_adopted_copies(member: Member, refs: Sequence[str], trusted_names: Collection[str]) -> None:
    rows, dispute_statuses = member.mirror.list_rows_by_ref(refs), member.mirror.get_dispute_statuses(refs)
    statements, rejected_refs = projection.parse_statements(rows), {row.ref for row in rows if row.awaited}
    with member.store.write(Actor()) as tx:
        notes = {note.key: note for note in list_notes(member.store, SHARED_SOURCE.name, key=refs)}
        for ref in refs:
            if ref in rejected_refs:
                continue
            statement = statements.get(ref)
            source = projection.to_memory(statement, dispute_statuses.get(ref), tx.now) if statement else None
            text_digest = statements[ref].claim.text_digest if source and source.status == "active" else None
            is_trusted = ref.partition("@")[2] in trusted_names
            link = SHARED_SOURCE.get_body(notes[ref]) if ref in notes else None
            if link and (link["wording"] != text_digest or (link["trusted"] and not is_trusted)):
                adoption.release_copy(tx, notes[ref], SOURCE_CHANGED_REASON)
                link = None
            if source and text_digest and is_trusted and not link:
                adoption.adopt_memory(tx, source, text_digest, trusted=True)


def _update_retirement_requests(member: Member) -> None:
    """The hub never writes to a vault, so a ruling against a local memory becomes a request to retire it."""
    store, own_suffix = member.store, member.make_ref("")
    overrulings = {
        Overruling(ref.removesuffix(own_suffix), ruling_id)
        for ref, (dispute_status, ruling_id) in member.mirror.get_dispute_statuses().items()
        if dispute_status == "overruled" and ref.endswith(own_suffix)
    }
    requested = {parse_overruling(memory_id, reason) for memory_id, reason in member.mirror.get_state("asked", [])}
    if overrulings == requested:
        return
    with store.write(Actor()) as tx:
        for note in list_notes(store, REQUEST.name, state="open"):
            request = REQUEST.get_body(note)
            overruling = parse_overruling(next(iter(request["targets"]), ""), request["reason"])
            if overruling and overruling not in overrulings:
                tx.update_note(note.id, state="lapsed")
        for overruling in sorted(overrulings - requested):
            if (memory := memories.find_memory(store, overruling.memory_id)) and memory.status == "active":
                review.request_operation(tx, "retire", [memory.id], overruling.format_reason(member))
    with member.write_mirror():
        member.mirror.set_state(
            "asked", [(overruling.memory_id, overruling.format_reason(member)) for overruling in sorted(overrulings)]
        )
