"""Counts the changes of edges and notes, which the vault overwrites in place, so that the latest wins on any clock."""

from reverie.storage import ledger, replication
from reverie.storage.store import Store
from reverie.storage.sync_state import SyncState
from reverie.sync.segments import get_link_rows, make_link


def reset_after_restore(store: Store, state: SyncState) -> None:
    """A restore removes rows that nobody erased. Start over, so that they return instead of being removed elsewhere."""
    seq, entry_hash = state.get_value("scanned", (0, None))
    if seq and replication.is_restored_since(store, seq, entry_hash):
        state.clear_row_state()
        state.set_value("scanned", [0, None])
        state.set_value("replica", {})
        state.set_value("merged", {})


def scan_ledger(store: Store, state: SyncState) -> None:
    """Update the revisions from the ledger's tail. Call it inside a snapshot or a transaction of both databases."""
    reset_after_restore(store, state)
    scanned_seq, head_seq = state.get_value("scanned", (0, None))[0], ledger.get_head_seq(store)
    if scanned_seq == head_seq:
        return
    for seq, edge in replication.get_edges_by_seq(store, scanned_seq, head_seq).items():
        state.add_link_row(seq, link := make_link(edge))
        if (revision := state.get_link_revision(link)) % 2 == 0:
            state.set_link_revision(link, revision + 1, seq)
    if scanned_seq:
        for seq, edge_seq in replication.list_removed_edge_seqs(store, scanned_seq):
            if (removed_link := state.pop_link_row(edge_seq)) and not get_link_rows(store, removed_link):
                revision = state.get_link_revision(removed_link)
                state.set_link_revision(removed_link, revision + revision % 2, seq)
        for id in replication.list_locally_updated_note_ids(store, scanned_seq):
            state.set_note_revision(id, state.get_note_revision(id) + 1)
    state.set_value("scanned", [head_seq, ledger.find_entry_hash_hex(store, head_seq)])
