"""Identifies another machine's messages, which have other ids if both machines imported the same transcript."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from reverie.storage import replication, tombstones
from reverie.storage.content_tombstones import ERASED_PLACEHOLDER
from reverie.storage.ingestion import derive_message_id
from reverie.storage.messages import get_ids_by_identity
from reverie.storage.notes import ERASED, has_notes
from reverie.storage.replication import MessageRow
from reverie.storage.sync_state import SyncState
from reverie.storage.transaction import Transaction
from reverie.sync.redactions import merge_redactions

MIN_UNIQUE_REF_CHARS = 16  # a shorter ref, such as a turn number, can recur at the same time in another conversation


class MessageLoader:
    def __init__(self, tx: Transaction, state: SyncState, peer_vault_id: str) -> None:
        self._tx, self._store, self._state = tx, tx.store, state
        self._vault_ids = tx.store.id, peer_vault_id
        self._start_seq = tx.seq
        self.added_count = 0
        self.peer_seqs: list[int] = []  # of the local messages that the other machine has
        self.redactions: dict[str, MessageRow] = {}  # the stored messages that must lose a part

    def load_messages(self, messages: Sequence[MessageRow]) -> None:
        messages = [message._replace(id=self._state.resolve_id(message.id)) for message in messages]
        stored = replication.get_messages(self._store, (message.id for message in messages))
        unknown = [message for message in messages if message.id not in stored]
        erased_ids = replication.get_erased_ids(self._store, (message.id for message in unknown))
        candidate_ids = self._get_candidate_ids(unknown)
        stored |= replication.get_messages(self._store, (id for ids in candidate_ids.values() for id in ids))
        # A format without timestamps gives a message the time of its file, which a copy does not keep.
        ids_by_identity = get_ids_by_identity(self._store, set(map(_get_identity, unknown)), self._start_seq)
        stored |= replication.get_messages(self._store, ids_by_identity.values())
        new_messages, dropped_messages = [], []
        for message in messages:
            if message.id in erased_ids:
                continue
            local_id = message.id if message.id in stored else self._find_copy(message, candidate_ids, stored)
            if local_id is None and (id := ids_by_identity.get(_get_identity(message))):
                local_id = id if stored[id][1].text == message.text else None
            if local_id is None:
                new_messages.append(message)
            elif local_id in stored:
                self._merge_copy(message, *stored[local_id])
            else:
                dropped_messages.append(message)
        self.peer_seqs += replication.insert_messages(self._tx, new_messages)
        self.added_count += len(new_messages)
        redacted_messages = [message for message in new_messages if message.tombstone_key is not None]
        keys_by_id = {message.id: _get_key(message) for message in (*dropped_messages, *redacted_messages)}
        tombstones.add_keyed_tombstones(self._tx, keys_by_id)

    def list_erased_copy_ids(self, erasures: Collection[tuple[str, str]]) -> list[str]:
        """Return the stored messages that another machine erased under an id for which there is no alias."""
        ids_by_key = _group_by_key((key, id) for id, key in erasures if key)
        matching_ids = tombstones.list_message_ids_by_tombstone_key(self._store, ids_by_key)
        return [
            message.id
            for _, message in replication.get_messages(self._store, matching_ids).values()
            if any(self._is_erased_copy(message, id) for id in ids_by_key[_get_key(message)])
        ]

    def _get_candidate_ids(self, messages: Sequence[MessageRow]) -> dict[str, list[str]]:
        """Return the stored and the erased messages that have the time and ref of any of `messages`, by key."""
        ids = replication.list_message_ids_at(self._store, {(message.time, message.ref) for message in messages})
        if keys := {
            message.tombstone_key for message in messages if message.tombstone_key and message.ref == message.id
        }:
            ids += tombstones.list_message_ids_by_tombstone_key(self._store, keys)  # their ref is redacted
        rows = replication.get_messages(self._store, ids).values()
        keys_and_ids = [(_get_key(message), message.id) for seq, message in rows if seq <= self._start_seq]
        if has_notes(self._store, ERASED.name):
            keys_and_ids += replication.list_tombstones_by_key(self._store, map(_get_key, messages))
        return _group_by_key(keys_and_ids)

    def _find_copy(
        self, message: MessageRow, candidate_ids: dict[str, list[str]], stored: dict[str, tuple[int, MessageRow]]
    ) -> str | None:
        """Return the id of the stored or erased copy of `message`."""
        ids = candidate_ids.get(_get_key(message), []) if candidate_ids else []
        for id in ids:
            if id in stored and self._is_stored_copy(message, stored[id][1]):
                return id
        return next((id for id in ids if id not in stored and self._is_erased_copy(message, id)), None)

    def _is_stored_copy(self, message: MessageRow, local: MessageRow) -> bool:
        if local.text == message.text:
            return True
        is_same_turn = local.session == message.session or self._is_derived_id(message, local.id)
        return ERASED_PLACEHOLDER in local.text + message.text and (
            is_same_turn or self._is_derived_id(local, message.id)
        )

    def _is_erased_copy(self, message: MessageRow, erased_id: str) -> bool:
        """`message` has the time and the ref that the erased message had."""
        return len(message.ref) >= MIN_UNIQUE_REF_CHARS or self._is_derived_id(message, erased_id)

    def _is_derived_id(self, message: MessageRow, id: str) -> bool:
        return any(
            derive_message_id(vault_id, message.scope, message.session, message.ref) == id
            for vault_id in self._vault_ids
        )

    def _merge_copy(self, message: MessageRow, seq: int, local: MessageRow) -> None:
        self.peer_seqs.append(seq)
        if message.id != local.id:
            self._state.add_alias(message.id, local.id)
        local = self.redactions.get(local.id, local)
        if (merged := merge_redactions(local, message)) != local:
            self.redactions[local.id] = merged


def _get_identity(message: MessageRow) -> tuple[str, str, str]:
    return message.scope, message.session, message.ref


def _get_key(message: MessageRow) -> str:
    return message.tombstone_key or tombstones.compute_tombstone_key(message.ref, message.time)


def _group_by_key(keys_and_ids: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    ids_by_key = defaultdict(list)
    for key, id in keys_and_ids:
        ids_by_key[key].append(id)
    return ids_by_key
