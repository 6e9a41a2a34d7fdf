"""Defers the writes of an import, so that many files share a transaction and their texts are prepared meanwhile."""

import os
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reverie import importers
from reverie.errors import InvalidInput
from reverie.importers.report import ImportReport
from reverie.storage.store import Store
from reverie.storage.transaction import Transaction
from reverie.text.index_tokens import PreparedText, TextKey, make_text_key
from reverie.types import Actor, Message

# These bound memory use and the time for which other writers are blocked. A write without messages counts as one.
MAX_TRANSACTION_MESSAGES = 1_000
MAX_TRANSACTION_CHARS = 1_000_000
# Estimated: below either size, the worker's start-up of about 0.1 s costs more than it saves.
MIN_WORKER_SOURCE_BYTES = 2_000_000
MIN_WORKER_TEXT_CHARS = 20_000

type WriteCallback = Callable[[Transaction, Mapping[TextKey, PreparedText]], None]


class _Write(NamedTuple):
    source_name: str
    apply: WriteCallback
    load: float  # as a fraction of one transaction's limit
    is_submitted: bool  # to the worker


class WriteQueue:
    """Applies writes in order. Whatever reads the vault must call `flush_writes` first."""

    def __init__(self, store: Store, actor: Actor, report: ImportReport) -> None:
        self.store, self.actor, self.report = store, actor, report
        self._failed_sources: set[str] = set()  # a later write would move the cursor past the lost messages
        self._writes: deque[_Write] = deque()
        self._load = 0.0
        self._total_chars = 0
        self._can_start_worker = False
        self._worker: importers.text_worker.TextWorker | None = None

    def enable_worker(self, source_bytes: int) -> None:
        """Use a worker process once there is enough new text, if that pays for files of `source_bytes` in total."""
        # In a frozen or embedding application, the executable is that application.
        has_interpreter = Path(sys.executable or "").name.lower().startswith("python")
        has_spare_core = (os.process_cpu_count() or 1) > 1
        self._can_start_worker = has_interpreter and has_spare_core and source_bytes >= MIN_WORKER_SOURCE_BYTES

    def add_write(self, source_name: str, messages: Sequence[Message], apply: WriteCallback) -> None:
        """Queue `apply`, which stores `messages`. Its InvalidInput is reported, and ends that source's writes."""
        char_count = sum(len(message.text) for message in messages)
        self._total_chars += char_count
        if self._can_start_worker and self._total_chars >= MIN_WORKER_TEXT_CHARS:
            self._can_start_worker = False
            with suppress(OSError):
                self._worker = importers.text_worker.TextWorker()
        if self._worker:
            self._worker.submit_texts(
                [make_text_key(message.text, message.time, message.scope) for message in messages]
            )
        load = max((len(messages) or 1) / MAX_TRANSACTION_MESSAGES, char_count / MAX_TRANSACTION_CHARS)
        self._writes.append(_Write(source_name, apply, load, self._worker is not None))
        self._load += load
        while self._load >= 2 and len(self._writes) > 1:  # the later writes keep the worker busy during the commit
            self._commit_oldest_writes()

    def flush_writes(self) -> None:
        while self._writes:
            self._commit_oldest_writes()

    def close(self) -> None:
        """Discard the queued writes. Their cursors are not stored either, so the next import reads them again."""
        self._writes.clear()
        if self._worker:
            self._worker.close()

    def _commit_oldest_writes(self) -> None:
        source_names, remaining_load = set(), self._load - 1
        try:
            with self.store.write(self.actor) as tx:
                while self._writes and self._load > remaining_load:
                    write = self._writes.popleft()
                    self._load -= write.load
                    source_names.add(write.source_name)
                    self._apply_write(tx, write)
        except Exception:
            self._failed_sources |= source_names
            raise

    def _apply_write(self, tx: Transaction, write: _Write) -> None:
        prepared_texts = self._worker.receive_texts() if self._worker and write.is_submitted else {}
        if write.source_name in self._failed_sources:
            return
        try:
            write.apply(tx, prepared_texts)
        except InvalidInput as error:  # rows are validated before their insertion, so the transaction can continue
            self._failed_sources.add(write.source_name)
            self.report.add_problem(write.source_name, str(error).rstrip("."))
