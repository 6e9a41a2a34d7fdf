"""The rows of the ledgered tables, without `seq` and `salt`. Times are epoch microseconds; the global scope is "".

Row digests cover these fields in this order, so they are part of the file format.
"""

from typing import NamedTuple

from reverie.types import Event, Kind, Origin, Relation, Status, Tier


class RecordRow(NamedTuple):
    """A message, or one text version of a memory."""

    id: str
    tier: Tier
    scope: str
    time: int
    utc_offset: int
    ref: str | None = None
    session: str | None = None
    turn: int | None = None
    role: str | None = None
    speaker: str | None = None
    event: Event | None = None
    source: str | None = None
    line: int | None = None
    text: str = ""
    cues: str = ""
    terms: str = ""
    names: str = ""
    tags: str = ""


class VersionRow(NamedTuple):
    id: str
    version: int
    record: int  # the seq of its text in `records`
    scope: str
    gist: int  # the normalized text hash
    kind: Kind
    status: Status
    origin: Origin
    author: str
    confidence: int  # thousandths
    confirmed: int
    valid_from: int
    valid_to: int | None
    key: str | None
    pinned: str | None
    disputed: int
    votes: int
    detail: str  # JSON
    decision: str | None
    recorded_at: int


class EdgeRow(NamedTuple):
    source: str
    relation: Relation
    target: str | None
    start: int | None
    stop: int | None
    reference: str | None


class NoteRow(NamedTuple):
    id: str
    type: str
    key: str
    state: str
    scope: str
    at: int
    author: str
    body: str  # JSON


ROW_FIELDS: dict[str, tuple[str, ...]] = {
    "records": RecordRow._fields,
    "versions": VersionRow._fields,
    "edges": EdgeRow._fields,
    "notes": NoteRow._fields,
}
