"""The sync state database in the sidecar directory. It has ids, counters and hashes, and no stored text.

It commits after the vault does. After a crash in between, the same files are merged again, which changes nothing.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from reverie import database
from reverie.filesystem import create_private_directory

SCHEMA = database.Schema(
    name="sync state",
    application_id=0x52565359,
    script_directory=Path(__file__).parent / "schema",
    migrations=(("sync_state.sql",),),
    recovery_hint="delete it, and the next sync rebuilds it",
)
BUSY_TIMEOUT_SECONDS = 5


class Link(NamedTuple):
    """The identity of the edges that differ only in their span."""

    source: str
    relation: str
    target: str  # "" if none
    reference_hash: str


@contextmanager
def open_sync_state(path: Path) -> Iterator[SyncState]:
    create_private_directory(path.parent)
    if not path.exists():
        path.touch(0o600)
    try:
        with closing(apsw.Connection(str(path))) as db:
            db.set_busy_timeout(BUSY_TIMEOUT_SECONDS * 1000)
            if database.read_format_version(db, SCHEMA, path) < SCHEMA.version:
                db.execute("PRAGMA journal_mode = WAL").fetchall()
                database.apply_migrations(db, SCHEMA, path)
            yield SyncState(db)
    except apsw.Error as error:
        raise database.translate_error(error, SCHEMA, path, BUSY_TIMEOUT_SECONDS) from error


class SyncState:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    @contextmanager
    def write(self) -> Iterator[None]:
        with self._db:
            yield

    def get_value(self, name: str, default: Any = None) -> Any:
        value = self._db.execute("SELECT value FROM properties WHERE name = ?", (name,)).get
        return default if value is None else json.loads(value)

    def set_value(self, name: str, value: Any) -> None:
        if self.get_value(name) != value:
            self._db.execute("REPLACE INTO properties VALUES (?, ?)", (name, json.dumps(value)))

    def clear_row_state(self) -> None:
        """Delete everything that refers to rows of the vault."""
        for table_name in "aliases", "peer_rows", "links", "link_rows", "note_revisions":
            self._db.execute(f"DELETE FROM {table_name}")

    def resolve_id(self, id: str) -> str:
        """Return the local id of a message or note that another machine stores as `id`."""
        return self._db.execute("SELECT local_id FROM aliases WHERE id = ?", (id,)).get or id

    def add_alias(self, id: str, local_id: str) -> None:
        self._db.execute("REPLACE INTO aliases VALUES (?, ?)", (id, local_id))

    def add_peer_rows(self, machine: str, seqs: Iterable[int]) -> None:
        self._db.execute(
            "INSERT OR IGNORE INTO peer_rows SELECT ?, value FROM json_each(?)", (machine, json.dumps(list(seqs)))
        )

    def list_seqs_missing_from_peer(self, machine: str, seqs: Iterable[int]) -> list[int]:
        rows = self._db.execute(
            """SELECT value FROM json_each(?)
               WHERE NOT EXISTS (SELECT 1 FROM peer_rows WHERE machine = ? AND seq = value)""",
            (json.dumps(list(seqs)), machine),
        )
        return [seq for (seq,) in rows]

    def get_note_revision(self, id: str) -> int:
        return self._db.execute("SELECT revision FROM note_revisions WHERE id = ?", (id,)).get or 0

    def set_note_revision(self, id: str, revision: int) -> None:
        self._db.execute("REPLACE INTO note_revisions VALUES (?, ?)", (id, revision))

    def get_link_revision(self, link: Link) -> int:
        query = "SELECT revision FROM links WHERE (source, relation, target, reference_hash) = (?, ?, ?, ?)"
        return self._db.execute(query, link).get or 0

    def set_link_revision(self, link: Link, revision: int, seq: int) -> None:
        self._db.execute("REPLACE INTO links VALUES (?, ?, ?, ?, ?, ?)", (*link, revision, seq))

    def add_link_row(self, seq: int, link: Link) -> None:
        self._db.execute("REPLACE INTO link_rows VALUES (?, ?, ?, ?, ?)", (seq, *link))

    def pop_link_row(self, seq: int) -> Link | None:
        query = "DELETE FROM link_rows WHERE seq = ? RETURNING source, relation, target, reference_hash"
        return next(map(Link._make, self._db.execute(query, (seq,)).fetchall()), None)

    def list_removed_links(self, after_seq: int, last_seq: int) -> list[tuple[Link, int]]:
        """Return each link that was removed in a ledger range, with its revision."""
        rows = self._db.execute(
            """SELECT source, relation, target, reference_hash, revision FROM links
               WHERE revision % 2 = 0 AND seq > ? AND seq <= ? ORDER BY seq, source, relation, target""",
            (after_seq, last_seq),
        )
        return [(Link._make(row[:4]), row[4]) for row in rows]
