"""An open vault: its write transactions, commit listeners and in-memory feature state."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apsw

from reverie import storage
from reverie.storage.connection import DEFAULT_BUSY_TIMEOUT_SECONDS, BaseStore
from reverie.types import Actor

# Called after each outermost commit, with the ledger sequence number that preceded the transaction.
type CommitListener = Callable[[Store, Actor, int], None]


class Store(BaseStore):
    def __init__(
        self, path: Path, *, readonly: bool = False, busy_timeout_seconds: float = DEFAULT_BUSY_TIMEOUT_SECONDS
    ) -> None:
        self.commit_listeners: list[CommitListener] = []
        self._feature_states: dict[type, Any] = {}
        self._write_lock = threading.Lock()  # queueing threads here is fairer and faster than polling the file lock
        super().__init__(path, readonly=readonly, busy_timeout_seconds=busy_timeout_seconds)

    @contextmanager
    def write(self, actor: Actor) -> Iterator[storage.transaction.Transaction]:
        """Open a write transaction. A nested call on the same thread joins the outer transaction."""
        if (outer_transaction := getattr(self._thread_state, "transaction", None)) is not None:
            yield outer_transaction
            return
        transaction_class = storage.transaction.Transaction  # imported before the lock is taken
        if not self._write_lock.acquire(timeout=self.busy_timeout_seconds):
            raise self._translate_error(apsw.BusyError())
        try:
            with self.translate_errors():
                self.db.execute("BEGIN IMMEDIATE")
                try:
                    transaction = self._thread_state.transaction = transaction_class(self, actor)
                    start_seq = transaction.seq
                    yield transaction
                    self.db.execute("COMMIT")
                finally:
                    self._thread_state.transaction = None
                    self._roll_back()
        finally:
            self._write_lock.release()
        if transaction.seq > start_seq:
            for listener in self.commit_listeners:
                listener(self, actor, start_seq)

    def get_feature_state[State](self, state_type: type[State]) -> State:
        """Return this store's one instance of `state_type`, in which a feature keeps its in-memory state."""
        state: State = self._feature_states.get(state_type) or self._feature_states.setdefault(state_type, state_type())
        return state

    def clear_feature_states(self) -> None:
        self._feature_states.clear()

    def close(self) -> None:
        super().close()
        self.clear_feature_states()
