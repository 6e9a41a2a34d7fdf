"""Incremental import of a transcript or chat export. Hooks load this module, so it must import little.

A file's cursor is a note, written in the same transaction as the messages that precede it. It contains offsets and
checksums, and no text or path.
"""

import math
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import IO, TYPE_CHECKING

from reverie import importers
from reverie.errors import InvalidInput
from reverie.filesystem import is_upload_path
from reverie.importers.activity import Activity, store_activities
from reverie.importers.files import SourceFile, compute_cursor_key, iter_json_items, iter_lines, parse_json_line
from reverie.importers.formats import TRANSCRIPT_FORMATS, FileFormat
from reverie.importers.job import ImportJob
from reverie.importers.parsers.base import Location, TranscriptParser
from reverie.importers.pauses import is_paused, sync_pauses
from reverie.scopes import compute_digest
from reverie.storage import notes
from reverie.storage.notes import CURSOR, CursorBody
from reverie.types import Actor, Message

if TYPE_CHECKING:
    from reverie.importers.write_queue import WriteQueue
    from reverie.storage.store import Store
    from reverie.storage.transaction import Transaction
    from reverie.text.index_tokens import PreparedText, TextKey

MAX_BATCH_MESSAGES = 2_000
MAX_BATCH_CHARS = 2_000_000
BOUNDARY_BYTES = 1_024  # checksummed at each end of the imported range, to detect a rewritten file
_FIXED_NAME_FORMATS = ("kimi-code", "antigravity")  # only the directory, which an upload loses, names the session


class TranscriptImporter:
    def __init__(
        self,
        store: Store,
        actor: Actor,
        source: SourceFile,
        file_format: FileFormat,
        job: ImportJob,
        queue: WriteQueue | None = None,
    ) -> None:
        """Without a `queue`, each batch is committed at once."""
        self.store, self.actor, self.source, self.file_format, self.job = store, actor, source, file_format, job
        self.queue = queue
        self.cursor_key = compute_cursor_key(source.name)
        note = notes.find_note_by_key(store, "cursor", self.cursor_key)
        self.saved_cursor: CursorBody = CURSOR.get_body(note) if note else {}
        self.cursor: CursorBody = {} if job.again else self.saved_cursor
        self.file_identity: CursorBody = {}  # "head" and "origin"
        self.copied_ids: set[str] = set()
        self.size_and_mtime = [source.size, source.modified_at.timestamp()]
        self.is_seekable = file_format.json_prefix is None and not source.is_zip_member and not source.is_compressed
        self.batch: list[Message] = []
        self.batch_chars = 0
        self.activities: list[Activity] = []

    def import_new_records(self) -> None:
        if not self.is_seekable and self.cursor.get("stamp") == self.size_and_mtime:
            self.job.report.unchanged += 1
            return
        transcript_format = TRANSCRIPT_FORMATS[self.file_format.name]
        if transcript_format.is_identified_by_name:
            self._identify_file()
        parser = transcript_format.load_parser_class()(self.source, self.job)
        if self.file_format.name in _FIXED_NAME_FORMATS and is_upload_path(self.source.name):
            parser.session += f"-{importers.identity.compute_head_checksum(self.source, True):08x}"
        self.copied_ids = parser.copied_ids
        try:
            with self.source.open() as stream:
                if self.file_format.json_prefix is None:
                    self._import_lines(stream, parser)
                else:
                    self._import_document(stream, parser, self.file_format.json_prefix)
        except InvalidInput:  # store the messages that precede the error
            self._collect_messages(parser)
            self._submit_batch(None)
            raise

    def _identify_file(self) -> None:
        """Give a renamed or copied file its original's name, so that its messages keep their ids."""
        if self.queue:
            self.queue.flush_writes()  # the original may be among them
        head = self.file_identity["head"] = importers.identity.compute_head_checksum(self.source, self.is_seekable)
        origin = self.saved_cursor.get("origin") if self.saved_cursor.get("head") == head else None
        original_cursor = None
        if not self.saved_cursor and "agent-transcripts" not in self.source.path.parts:  # where Cursor names the files
            for key, cursor in self._get_cursors_by_head().get(head, {}).items():
                if self._has_prefix(cursor):
                    origin, original_cursor = cursor.get("origin", key), cursor
        if origin:
            self.file_identity["origin"] = origin
            self.source.original_name = importers.identity.find_source_name(self.store, origin)
        if original_cursor and not self.source.original_name:  # all its messages were erased
            self.cursor = original_cursor | {"stamp": [0, 0]}

    def _get_cursors_by_head(self) -> dict[int, dict[str, CursorBody]]:
        if self.job.cursors_by_head is None:
            self.job.cursors_by_head = {}
            for note in notes.list_notes(self.store, "cursor"):
                if "head" in (cursor := CURSOR.get_body(note)):
                    self.job.cursors_by_head.setdefault(cursor["head"], {})[note.key] = cursor
        return self.job.cursors_by_head

    def _has_prefix(self, cursor: CursorBody) -> bool:
        """Whether the file starts with what was read up to `cursor`, given that their "head" checksums are equal."""
        if "offset" not in cursor or not self.is_seekable:
            return "offset" not in cursor
        with self.source.open() as stream:
            return _compute_boundary_checksum(stream, cursor["offset"]) == cursor["edges"]

    def _import_document(self, stream: IO[bytes], parser: TranscriptParser, json_prefix: str) -> None:
        for record in iter_json_items(stream, json_prefix):
            parser.feed_record(record, Location(0, None))
            if self._collect_messages(parser):
                self._submit_batch(None)
        parser.flush_messages()
        self._collect_messages(parser)
        self._submit_batch({"stamp": self.size_and_mtime})

    def _import_lines(self, stream: IO[bytes], parser: TranscriptParser) -> None:
        offset, line_count = start = self._resume_from_cursor(stream, parser)
        has_deadline = self.is_seekable and math.isfinite(self.job.deadline)
        for line, size in iter_lines(stream):
            location, is_terminated = Location(offset, line_count + 1), line.endswith(b"\n")
            try:
                if size > len(line) or not line.isspace():
                    parser.feed_record(parse_json_line(line, size), location)
            except InvalidInput as error:
                reason = str(error) if is_terminated else "an incomplete last line, which is read once it is complete"
                self.job.report.add_problem(parser.path, reason, location.line)
                if not is_terminated:
                    break
            offset, line_count = offset + size, line_count + is_terminated
            if parser.messages and self._collect_messages(parser):
                can_resume = not parser.has_deferred_messages()
                self._submit_batch(self._capture_cursor(stream, parser, offset, line_count) if can_resume else None)
            if has_deadline and offset < self.source.size and time.monotonic() > self.job.deadline:
                self.job.report.complete = False
                break
        if self.cursor and (offset, line_count) == start and offset:
            self.job.report.unchanged += 1
            return
        parser.flush_messages()
        self._collect_messages(parser)
        self._submit_batch(self._capture_cursor(stream, parser, offset, line_count) or {"stamp": self.size_and_mtime})

    def _resume_from_cursor(self, stream: IO[bytes], parser: TranscriptParser) -> tuple[int, int]:
        """Restore `stream` and `parser`, and return the offset and line count; (0, 0) if the file was rewritten."""
        cursor = self.cursor
        if not self.is_seekable or "offset" not in cursor:
            return 0, 0
        is_edited_in_place = cursor["stamp"][0] == self.source.size and cursor["stamp"] != self.size_and_mtime
        if is_edited_in_place or _compute_boundary_checksum(stream, cursor["offset"]) != cursor["edges"]:
            return 0, 0
        # A temporary job, because an earlier report already counts the replayed records.
        parser.job = ImportJob(exclude=self.job.exclude, zone=self.job.zone)
        for offset, line_number in cursor["held"]:
            stream.seek(offset)
            with suppress(InvalidInput):
                parser.feed_record(parse_json_line(*next(iter_lines(stream), (b"", 0))), Location(offset, line_number))
        parser.restore_state(self.job, cursor["marks"])
        stream.seek(cursor["offset"])
        return cursor["offset"], cursor["lines"]

    def _capture_cursor(
        self, stream: IO[bytes], parser: TranscriptParser, offset: int, line_count: int
    ) -> CursorBody | None:
        """Return the cursor note's body. Under `job.skip`, drop pending calls so that they are never replayed."""
        if not self.is_seekable:
            return None
        if self.job.skip:
            parser.discard_tool_calls()
        return {
            "offset": offset,
            "lines": line_count,
            "edges": _compute_boundary_checksum(stream, offset),
            "stamp": self.size_and_mtime,
            "held": sorted(set(parser.list_replay_locations())),
            "marks": deepcopy(parser.state),  # the parser continues before this is written
        }

    def _collect_messages(self, parser: TranscriptParser) -> bool:
        """Move the parser's messages to the batch, and return whether the batch is full."""
        for message in parser.drain_messages():
            self.batch.append(message)
            self.batch_chars += len(message.text)
        self.activities += parser.activities
        parser.activities.clear()
        if parser.is_excluded:  # this also covers the messages before the change of directory
            self.job.report.excluded += len(self.batch)
            self.batch, self.batch_chars = [], 0
            self.activities.clear()
        return len(self.batch) >= MAX_BATCH_MESSAGES or self.batch_chars >= MAX_BATCH_CHARS

    def _submit_batch(self, cursor: CursorBody | None) -> None:
        batch, activities = self.batch, self.activities
        self.batch, self.batch_chars, self.activities = [], 0, []
        write_batch = partial(self._write_batch, batch, activities, cursor)
        if self.queue:
            self.queue.add_write(self.source.name, batch, write_batch)
        else:
            with self.store.write(self.actor) as tx:
                write_batch(tx, {})
        self.job.report_progress()

    def _write_batch(
        self,
        batch: list[Message],
        activities: list[Activity],
        cursor: CursorBody | None,
        tx: Transaction,
        prepared_texts: Mapping[TextKey, PreparedText],
    ) -> None:
        if self.copied_ids:
            batch = importers.identity.drop_stored_copies(self.store, batch, self.copied_ids)
        if self.file_format.name == "plain":  # any program may have assigned its ids
            batch = importers.identity.rename_colliding_ids(self.store, batch)
        pauses = sync_pauses(tx, self.job.pauses)
        if pauses and not self.job.skip:
            unpaused_messages = [message for message in batch if not is_paused(message.time, pauses)]
            self.job.report.paused += len(batch) - len(unpaused_messages)
            batch = unpaused_messages
        is_live = self.job.is_live and not any(message.id in self.copied_ids for message in batch)
        store_messages(tx, batch, self.job, is_live=is_live, prepared_texts=prepared_texts)
        self.job.report.activities += store_activities(tx, activities, self.file_format.name, skip=self.job.skip)
        if cursor and not TRANSCRIPT_FORMATS[self.file_format.name].is_spooled:
            tx.upsert_note("cursor", self.cursor_key, cursor | self.file_identity)
        if cursor and self.file_identity and self.job.cursors_by_head is not None:
            cursors = self.job.cursors_by_head.setdefault(self.file_identity["head"], {})
            cursors[self.cursor_key] = cursor | self.file_identity


def store_messages(
    tx: Transaction,
    messages: list[Message],
    job: ImportJob,
    *,
    is_live: bool = False,
    prepared_texts: Mapping[TextKey, PreparedText] | None = None,
) -> None:
    """Store `messages`, except those from a paused capture. A "withheld" note blocks each one permanently."""
    if job.skip or notes.list_notes(tx.store, "withheld", limit=1):
        keys = [compute_digest(f"{message.id} {len(message.text)}")[:32] for message in messages]
        withheld_keys = {note.key for note in notes.list_notes(tx.store, "withheld", key=keys)}
        messages = [message for message, key in zip(messages, keys, strict=True) if key not in withheld_keys]
        if job.skip:
            for key in sorted(set(keys) - withheld_keys):
                tx.add_note("withheld", key=key)
            return
    added_count = len(tx.add_messages(messages, is_live=is_live, prepared_texts=prepared_texts)) if messages else 0
    job.report.messages += added_count
    job.report.duplicates += len(messages) - added_count
    for scope in {message.scope for message in messages} if added_count else ():
        job.report.add_scope(scope)


def _compute_boundary_checksum(stream: IO[bytes], offset: int) -> int:
    position, checksum = stream.tell(), 0
    for start in 0, max(0, offset - BOUNDARY_BYTES):
        stream.seek(start)
        checksum = zlib.crc32(stream.read(min(BOUNDARY_BYTES, offset)), checksum)
    stream.seek(position)
    return checksum
