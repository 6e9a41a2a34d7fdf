"""The `notes` table: the declaration of every note type, and the queries.

To add a note type, declare its body and its `NoteType` here. Export, restore and erasure follow its flags.
Read a body through its type, as in `notes.CONFLICT.get_body(note)["old"]`.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict, cast

from reverie.database import MICROSECONDS_PER_DAY, from_epoch_microseconds, to_epoch_microseconds
from reverie.storage.connection import BaseStore
from reverie.storage.sql import Scopes, bind_set, build_filter

UNDONE_STATE = "undone"  # valid for every type: undoing a decision sets it on the notes that the decision created
NOTE_TYPES: dict[str, NoteType[Mapping[str, object]]] = {}


@dataclass
class Note:
    id: str
    type: str
    key: str
    state: str
    scope: str | None
    at: datetime
    author: str
    body: dict[str, Any]


class NoteType[Body: Mapping[str, object]]:
    """The declaration of a note type, which registers itself in `NOTE_TYPES`.

    states: the values of `Note.state`, or None if that column contains data.
    exported: False if the note gives access or describes this installation. Export and import omit it.
    synced: it travels between the person's machines. Only its state may change after it is written.
    kept_on_restore: a restore keeps the vault's current notes of this type.
    contains_text: its key or body may contain the person's text, so `forget` searches it.
    """

    def __init__(
        self,
        name: str,
        states: tuple[str, ...] | None = ("",),
        *,
        exported: bool = True,
        synced: bool = False,
        kept_on_restore: bool = False,
        contains_text: bool = True,
    ) -> None:
        self.name = name
        self.states = states
        self.exported = exported
        self.synced = synced
        self.kept_on_restore = kept_on_restore
        self.contains_text = contains_text
        NOTE_TYPES[name] = self

    def get_body(self, note: Note) -> Body:
        """Return `note.body` with its declared type."""
        if note.type != self.name:
            raise TypeError(f"Note {note.id} has type {note.type!r}; expected {self.name!r}.")
        return cast("Body", note.body)


class EmptyBody(TypedDict):
    pass


class PathBody(TypedDict):
    path: str


# Memories and review


class DecisionBody(TypedDict):
    """The change set of a decision."""

    basis: list[str]  # the reasons, in fixed words and ids
    memories: dict[str, list[int]]  # id: [version before, or 0 if created; version after]
    linked: list[list[Any]]  # [source, relation, target] of each added edge
    unlinked: list[list[Any]]  # [source, relation, target, start, stop] of each removed edge
    notes: dict[str, str | None]  # id: the previous state, or None if created


class ConflictBody(TypedDict):
    old: str
    new: str
    relation: str


class UndecidedBody(TypedDict):
    """Two similar memories, of which the newer may or may not replace the older."""

    old: str
    new: str


class RequestBody(TypedDict):
    op: Literal["retire", "erase", "upvote", "downvote", "annotate", "supersede"]
    targets: list[str]
    reason: str
    evidence: NotRequired[dict[str, str | None]]  # of a vote: {"record": id} or {"reference": text}
    annotation: NotRequired[dict[str, list[str]]]  # of "annotate": cues, examples, paths and commands


class AliasBody(TypedDict):
    entity: str  # the canonical entity token
    name: str  # the canonical name as the person spelled it
    alias: str


class EntitySummaryBody(TypedDict):
    text: str
    memories: dict[str, int]  # id: version, of the entity's valid memories when it was written


class ServingBody(TypedDict):
    """An injection record: the memories that one call of `context` returned."""

    ids: list[str]
    left_out: list[str]  # ids that exceeded the token budget
    start: bool  # True for a session-start context
    client: str | None
    tool_call: NotRequired[Literal["allowed", "denied"]]  # if a tool call triggered it


DECISION = NoteType[DecisionBody]("decision", ("done",), contains_text=False, synced=True)  # key: the action
# key: the pair of ids
CONFLICT = NoteType[ConflictBody]("conflict", ("open", "settled", "closed", "resolved"), synced=True)
# key: the pair of ids
UNDECIDED = NoteType[UndecidedBody]("undecided", ("open", "judged"), contains_text=False, synced=True)
# key: a hash of op and targets
REQUEST = NoteType[RequestBody]("request", ("open", "approved", "rejected", "lapsed"), synced=True)
ALIAS = NoteType[AliasBody]("alias", ("active",), synced=True)  # key: the entity token of the alias
ENTITY_SUMMARY = NoteType[EntitySummaryBody]("entity_summary")  # key: the entity token
SERVING = NoteType[ServingBody]("serving")  # key: the session

# Importing


class CursorBody(TypedDict, total=False):
    """Where the import of a transcript resumes."""

    stamp: list[float]  # the file's size and modification time
    offset: int
    lines: int
    edges: int  # a checksum of both ends of the bytes read
    held: list[Any]  # (offset, line) of the records that the parser needs again
    marks: dict[str, Any]  # the parser's state
    head: int  # a checksum that recognizes the file under another name
    origin: str  # the key of the cursor of the file that this one was renamed or copied from


CURSOR = NoteType[CursorBody]("cursor", contains_text=False)  # key: a hash of the file's name
IMPORTED = NoteType[dict[str, str]]("imported", contains_text=False)  # one per document; statement hash: memory id
# key: "START/END" in ISO 8601
PAUSE = NoteType[EmptyBody]("pause", kept_on_restore=True, contains_text=False, synced=True)
# key: a hash of a message sent during a pause
WITHHELD = NoteType[EmptyBody]("withheld", contains_text=False, synced=True)

# Conversations


class ActivityBody(TypedDict):
    """With `file`, a change of that file. With `fix`, what resolved a failure. Else, the branch from now on."""

    client: str  # the transcript's format
    branch: NotRequired[str]
    file: NotRequired[str]  # relative to the project's root
    fix: NotRequired[list[str]]  # successful shell commands; the last one is the failed command or its correction


class QuotationBody(TypedDict):
    """An injection record of a handoff or of a known error's fix."""

    kind: Literal["handoff", "known_error"]
    message: str  # the id of the quoted conversation, or of the error's occurrence


class ConversationSummaryBody(TypedDict):
    text: str


# key: the session. `forget` applies its session and time bounds to these types.
ACTIVITY = NoteType[ActivityBody]("activity", synced=True)
# at: the last summarized message
CONVERSATION_SUMMARY = NoteType[ConversationSummaryBody]("conversation_summary", synced=True)
QUOTATION = NoteType[QuotationBody]("quotation")
CONVERSATION_TYPES = (ACTIVITY.name, CONVERSATION_SUMMARY.name, QUOTATION.name)

# Dreams


class DreamBody(TypedDict):
    message: str
    proposed: list[str]
    refused: list[str]  # names of the failed checks
    basis: list[str]  # ids of the evidence
    requests: list[str]
    retired: list[str]
    worth_learning: list[int]  # ids in the study inbox
    read: int
    waiting: int
    tokens: int
    decision: str | None
    updated: NotRequired[list[str]]
    summarized: NotRequired[list[str]]
    short_ids: NotRequired[dict[str, list[str]]]  # of a brief that was issued to the caller
    second_pass: NotRequired[bool]  # True for any brief after the first pass
    dismissed: NotRequired[list[int]]  # those of `worth_learning` that a rollback dismissed


class DreamExaminedBody(TypedDict):
    ids: list[str]  # the memories, pairs of them, or keys of summarized subjects, that one brief listed


class DreamBacklogBody(TypedDict):
    vault: str  # the vault whose ledger `cursor` refers to
    cursor: int
    waiting: dict[str, float]  # unprocessed message id: score


class FeedbackBody(TypedDict):
    ids: list[str]
    occasion: str  # at most one vote counts per occasion


class ReflectionBody(TypedDict):
    tokens: int


DREAM = NoteType[DreamBody](  # key: the learner
    "dream", ("done", "idle", "dry run", "briefed", "started", "failed", "halted", "capped", "off", "rolled back")
)
DREAM_BACKLOG = NoteType[DreamBacklogBody]("dream_backlog")  # key: the kind of learner
DREAM_EXAMINED = NoteType[DreamExaminedBody]("dream_examined", contains_text=False)
FEEDBACK = NoteType[FeedbackBody]("feedback", ("for", "against"), synced=True)  # key: the memory id
REFLECTION = NoteType[ReflectionBody]("reflection")
# key: the output directory; state: the vault id
SKILL_EXPORT = NoteType[EmptyBody]("skill_export", None, exported=False, kept_on_restore=True)

# Erasure, audit and backup


class VerificationBody(TypedDict):
    problems: int


class ErasedContentBody(TypedDict):
    fingerprints: str  # space-separated; see text/fingerprints.py


# A content tombstone. key: the salt; at: the time of the erasure
ERASED_CONTENT = NoteType[ErasedContentBody]("erased_content", kept_on_restore=True, contains_text=False, synced=True)
# A tombstone. Its id is "x" followed by the erased id.
ERASED = NoteType[EmptyBody]("erased", kept_on_restore=True, contains_text=False)
RECEIPT = NoteType[dict[str, Any]]("receipt", kept_on_restore=True, contains_text=False)  # body: the signed receipt
# An erasure that has yet to rewrite generated files or to truncate the write-ahead log.
UNFINISHED = NoteType[EmptyBody](
    "unfinished", ("files", "log"), exported=False, kept_on_restore=True, contains_text=False
)
VERIFICATION = NoteType[VerificationBody]("verification", exported=False, kept_on_restore=True, contains_text=False)
COPY = NoteType[PathBody]("copy", ("export", "backup"), kept_on_restore=True)

# Sharing


class MountBody(TypedDict):
    path: str
    vault: str


class HubChoiceBody(TypedDict):
    name: str  # a published scope or a trusted member


class SharedSourceBody(TypedDict, total=False):
    """Empty unless the foreign memory is adopted."""

    copy: str  # the id of the adopted copy
    wording: str  # the digest of the adopted text
    trusted: bool  # adopted without review


GRANT = NoteType[PathBody]("grant", exported=False, kept_on_restore=True)  # key: the reading vault's id
MOUNT = NoteType[MountBody]("mount", ("mounted", "unmounted"), exported=False, kept_on_restore=True)  # key: its name
PUBLISH = NoteType[HubChoiceBody]("publish", exported=False, kept_on_restore=True)  # key: the hub id
TRUST = NoteType[HubChoiceBody]("trust", exported=False, kept_on_restore=True)  # key: the hub id
SHARED_SOURCE = NoteType[SharedSourceBody]("shared_source")  # key: the foreign memory's id

# An undeclared type, which only an import can bring, is in none of these and so has the default policy.
UNEXPORTED_TYPES = tuple(name for name, note_type in NOTE_TYPES.items() if not note_type.exported)
SYNCED_TYPES = tuple(name for name, note_type in NOTE_TYPES.items() if note_type.synced)
KEPT_ON_RESTORE_TYPES = tuple(name for name, note_type in NOTE_TYPES.items() if note_type.kept_on_restore)
TEXT_FREE_TYPES = tuple(name for name, note_type in NOTE_TYPES.items() if not note_type.contains_text)


def validate_note(note: Note) -> None:
    """Raise ValueError, which indicates a bug in the caller, unless the note's type and state are declared."""
    if (note_type := NOTE_TYPES.get(note.type)) is None:
        raise ValueError(f"Note type {note.type!r} is not declared in {__name__}.")
    if note_type.states is not None and note.state not in note_type.states and note.state != UNDONE_STATE:
        raise ValueError(f"The state of a {note.type} note must be one of {note_type.states}; got {note.state!r}.")


def list_notes(
    store: BaseStore,
    type: str | None = None,
    *,
    id: str | Collection[str] | None = None,
    key: str | Collection[str] | None = None,
    state: str | None = None,
    scopes: Scopes = None,
    since: datetime | None = None,
    limit: int = -1,
) -> list[Note]:
    """Return the matching notes, newest first."""
    condition = build_filter(type=type, id=id, key=key, state=state, scope=scopes)
    if since is not None:
        condition += t" AND at >= {to_epoch_microseconds(since)}"
    order = "at" if id is None and (key is None or isinstance(key, str)) else "+at"  # use the more selective index
    rows = store.fetch_rows(
        t"""SELECT id, type, key, state, scope, at, author, body FROM notes WHERE {condition}
            ORDER BY {order:raw} DESC, seq DESC LIMIT {limit}"""
    )
    return [
        Note(id, type, key, state, scope or None, from_epoch_microseconds(timestamp), author, json.loads(body))
        for id, type, key, state, scope, timestamp, author, body in rows
    ]


def find_note(store: BaseStore, id: str) -> Note | None:
    return next(iter(list_notes(store, id=id)), None)


def find_note_by_key(store: BaseStore, type: str, key: str) -> Note | None:
    return next(iter(list_notes(store, type, key=key, limit=1)), None)


def has_notes(store: BaseStore, type: str) -> bool:
    return bool(store.fetch_value(t"SELECT 1 FROM notes WHERE type = {type} LIMIT 1"))


def list_note_scopes(store: BaseStore) -> list[str]:
    return store.fetch_column("SELECT DISTINCT scope FROM notes WHERE scope != ''")


def list_note_ids_in_scope(store: BaseStore, scope: str) -> list[str]:
    return store.fetch_column(t"SELECT id FROM notes WHERE scope = {scope}")


def list_injection_ids(store: BaseStore, memory_id: str, limit: int, scan_limit: int) -> list[str]:
    """Return the ids of the injection records that include a memory, among the latest `scan_limit`."""
    json_id = f'"{memory_id}"'
    return store.fetch_column(
        t"""SELECT id FROM (SELECT id, body FROM notes WHERE type = 'serving' ORDER BY at DESC LIMIT {scan_limit})
            WHERE instr(body, {json_id}) AND instr(body -> 'ids', {json_id}) LIMIT {limit}"""
    )


def count_injections_by_week(
    store: BaseStore, memory_ids: Sequence[str], until: datetime, week_count: int
) -> dict[str, list[int]]:
    """Return how often each memory was injected in each of the weeks before `until`, oldest week first."""
    end, week = to_epoch_microseconds(until), 7 * MICROSECONDS_PER_DAY
    counts: dict[str, list[int]] = {}
    for memory_id, weeks_ago, count in store.fetch_rows(
        t"""SELECT injected.value, max({end} - at, 0) / {week}, count(*)
            FROM notes, json_each(body, '$.ids') AS injected
            WHERE notes.type = 'serving' AND at > {end} - {week_count} * {week}
            AND injected.value IN {bind_set(memory_ids)} GROUP BY 1, 2"""
    ):
        counts.setdefault(memory_id, [0] * week_count)[-1 - weeks_ago] = count
    return counts


def sum_dream_tokens(store: BaseStore, since: datetime) -> int:
    """Return the tokens that dreams and reflections have cost since `since`."""
    return int(
        store.fetch_value(
            t"""SELECT total(body ->> 'tokens') FROM notes
                WHERE type IN ('dream', 'reflection') AND at >= {to_epoch_microseconds(since)}"""
        )
    )


def get_adopted_refs(store: BaseStore, refs: Iterable[str]) -> set[str]:
    """Return those of the foreign memories whose adopted copy is active."""
    return set(
        store.fetch_column(
            t"""SELECT notes.key FROM notes CROSS JOIN versions ON versions.id = body ->> 'copy' AND latest
                WHERE type = 'shared_source' AND notes.key IN {bind_set(refs)} AND status = 'active'"""
        )
    )


def list_granted_scopes(store: BaseStore, reader_vault_id: str) -> list[str]:
    return store.fetch_column(
        t"SELECT scope FROM notes WHERE type = 'grant' AND key = {reader_vault_id} ORDER BY scope"
    )
