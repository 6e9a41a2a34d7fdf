"""Import of Markdown notes: each passage becomes a message, under the note's title and its headings."""

import re
from collections import defaultdict
from pathlib import Path

from reverie.importers.documents import MarkdownDocument
from reverie.importers.files import is_file_or_zip_member
from reverie.importers.markdown import MarkdownBlock, format_heading_path, iter_passages
from reverie.importers.parsers.base import Location, TranscriptParser
from reverie.importers.transcript import store_messages
from reverie.scopes import compute_digest
from reverie.storage import edges, messages, tombstones
from reverie.storage.store import Store
from reverie.storage.transaction import Transaction
from reverie.text.redaction import redact_secrets
from reverie.types import StoredMessage

_DATE_KEYS = ("modified", "updated", "date", "created")  # of the front matter, in order of preference
_DAILY_NOTE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d(?!\d)")


class NoteParser(TranscriptParser):
    def __init__(self, document: MarkdownDocument, store: Store) -> None:
        super().__init__(document.source, document.job)
        self.document, self.store = document, store
        self.session = f"{self.source.stem}-{compute_digest(self.source.name)[:8]}"
        self.set_scope_from_file_path()

    def add_passages(self, role: str, *, with_metadata: bool = True) -> None:
        values, properties = self.document.front_matter
        date_match = _DAILY_NOTE_PATTERN.match(self.source.stem)
        self.set_timestamp(next(filter(None, map(values.get, _DATE_KEYS)), date_match and date_match[0]))
        blocks = list(iter_passages(self.document.extract_text()))
        titles = [str(values.get("title") or ""), "" if date_match else self.source.stem] if with_metadata else []
        if with_metadata and values.keys() - {*_DATE_KEYS, *["title"] * bool(blocks)}:
            blocks.insert(0, MarkdownBlock(properties, 2))
        stored_messages = messages.list_session_messages(
            self.store, self.session, self.job.get_effective_scope(self.scope)
        )
        # What `forget` left of a passage stays as it is.
        tombstoned_ids = tombstones.get_tombstones(self.store) if stored_messages else {}
        texts_by_ref = {message.ref: message.text for message in stored_messages if message.id not in tombstoned_ids}
        for block in blocks:
            headings = {heading.casefold(): heading for heading in (*titles[::-1], *block.headings)}
            text = redact_secrets(f"{format_heading_path(tuple(headings.values()))}\n{block.text}").strip()
            # The id omits the outer headings where it can, so that an erased passage stays erased if they change.
            ref = self.make_ref(redact_secrets("\n".join([*block.headings[-1:], block.text])))[:10]
            self.location = Location(0, block.line)
            self.add_message(ref if texts_by_ref.get(ref, text) == text else self.make_ref(text)[:10], role, text)

    def store_passages(self, tx: Transaction, moved_notes: MovedNotes) -> None:
        """Store the new passages, and mark those that the note no longer contains as replaced."""
        passages, scope = self.drain_messages(), self.job.get_effective_scope(self.scope)
        previous = messages.list_session_messages(tx.store, self.session, scope)
        store_messages(tx, passages, self.job)
        refs = {passage.id for passage in passages}
        replaced = [message for message in previous if message.ref not in refs]
        if passages and not previous:
            replaced = moved_notes.pop_original(scope, [passage.text for passage in passages])
        for message in replaced:
            tx.add_edge(message.id, "about", reference=edges.REPLACED_REFERENCE)
        current_ids = [message.id for message in previous if message.ref in refs]  # an edit may have been reverted
        tx.remove_edges(edges.list_replacement_edges(tx.store, current_ids))


class MovedNotes:
    """The stored notes whose file no longer exists, among which a new file may be one that was moved or renamed."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._notes_by_body: defaultdict[tuple[str | None, str], list[list[StoredMessage]]] | None = None

    def pop_original(self, scope: str | None, texts: list[str]) -> list[StoredMessage]:
        """Return the passages of the missing note of which `texts` repeat at least half."""
        if self._notes_by_body is None:
            self._notes_by_body = defaultdict(list)
            for note_scope, session, source in messages.list_note_sessions(self.store):
                if not is_file_or_zip_member(Path(source)):
                    passages = messages.list_session_messages(self.store, session, note_scope or None)
                    for passage in passages:
                        self._notes_by_body[passage.scope, _extract_body(passage.text)].append(passages)
        bodies = set(map(_extract_body, texts))
        for body in bodies:
            for passages in self._notes_by_body.get((scope, body), ()):
                if passages and 2 * sum(_extract_body(passage.text) in bodies for passage in passages) >= len(passages):
                    original = passages.copy()
                    passages.clear()
                    return original
        return []


def _extract_body(passage_text: str) -> str:
    """Return the passage without the line that names its file."""
    return passage_text.partition("\n")[2] or passage_text
