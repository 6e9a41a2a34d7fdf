"""The queries that a member runs on the hub. No result is trusted until its signature is verified."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from reverie.sharing.hub.postgres import Connection, Login, open_connection, set_password
from reverie.sharing.hub.protocol import HUB_FORMAT, Confirmation, StreamHeads
from reverie.sharing.types import HubError
from reverie.storage.mirror import SignedBatch, Stream


class MemberKey(NamedTuple):
    key: str
    proof: str  # the signature of `key` by the invitation's key


@contextmanager
def connect_hub(login: Login, hub_id: str) -> Iterator[HubClient]:
    with open_connection(login) as connection:
        actual_id, hub_format = connection.execute("SELECT id, format FROM reverie.hub").fetchone() or (None, None)
        if actual_id != hub_id:
            raise HubError(
                f"The database no longer contains hub {hub_id}; run `reverie hub leave --force` and join again."
            )
        if hub_format != HUB_FORMAT:
            raise HubError(f"The hub has format {hub_format}, but this release supports {HUB_FORMAT}; upgrade Reverie.")
        yield HubClient(connection)


class HubClient:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @contextmanager
    def open_snapshot(self) -> Iterator[None]:
        """Make all reads in the block see one consistent state."""
        with self.connection.transaction():
            self.connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield

    def register_key(self, key: str, proof: str, password: str) -> None:
        """Consume the invitation, if it is still valid: store `key`, and replace the invitation's password."""
        with self.connection.transaction():
            updated_row = self.connection.execute(
                "UPDATE reverie.members SET key = %s, proof = %s WHERE role = current_user RETURNING role", [key, proof]
            ).fetchone()
            if updated_row:
                set_password(self.connection, updated_row[0], password)

    def fetch_grants(self) -> dict[str, bool]:
        """Map each scope that this member may read to whether it may also write."""
        return dict(self.connection.execute("SELECT scope, may_write FROM reverie.grants ORDER BY scope").fetchall())

    def fetch_member_keys(self) -> dict[str, MemberKey]:
        rows = self.connection.execute("SELECT name, key, proof FROM reverie.members WHERE proof IS NOT NULL")
        return {name: MemberKey(key or "", proof) for name, key, proof in rows}

    def fetch_heads(self) -> StreamHeads:
        rows = self.connection.execute("SELECT writer, scope, seq, hash FROM reverie.streams")
        return {(writer, scope): Stream(writer, scope, seq, head_hash) for writer, scope, seq, head_hash in rows}

    def fetch_batches(self, stream: Stream, last_seq: int) -> list[SignedBatch]:
        """Return the batches after `stream.seq`, up to and including `last_seq`."""
        rows = self.connection.execute(
            "SELECT seq, body, signature FROM reverie.batches"
            " WHERE writer = %s AND scope = %s AND seq > %s AND seq <= %s ORDER BY seq",
            [stream.writer, stream.scope, stream.seq, last_seq],
        )
        return [SignedBatch(*row) for row in rows]

    def fetch_payloads(self, stream: Stream, row_ids: Sequence[str] | None = None) -> dict[str, str]:
        """Return payloads by row id; all of the stream's if `row_ids` is None."""
        query = "SELECT id, payload FROM reverie.records WHERE writer = %s AND scope = %s"
        parameters = [stream.writer, stream.scope]
        if row_ids is None:
            return dict(self.connection.execute(query, parameters).fetchall())
        if not row_ids:
            return {}
        return dict(self.connection.execute(query + " AND id = ANY(%b)", [*parameters, row_ids]).fetchall())

    def append_batches(self, head: Stream, batches: Sequence[SignedBatch], payloads: Mapping[str, str | None]) -> None:
        """Append atomically. A second copy of this vault would violate the primary key of the batches."""
        with self.connection.transaction():
            self.connection.cursor().executemany(
                "INSERT INTO reverie.batches VALUES (%s, %s, %s, %s, %s)",
                [(head.writer, head.scope, *batch) for batch in batches],
            )
            self.write_payloads(head, payloads)
            self.connection.execute(
                "INSERT INTO reverie.streams VALUES (%s, %s, %s, %s)"
                " ON CONFLICT (writer, scope) DO UPDATE SET seq = excluded.seq, hash = excluded.hash",
                [head.writer, head.scope, head.seq, head.hash],
            )

    def write_payloads(self, stream: Stream, payloads: Mapping[str, str | None]) -> None:
        """Upsert `payloads` by row id. A payload of None deletes the row."""
        if upserts := {row_id: payload for row_id, payload in payloads.items() if payload is not None}:
            self.connection.execute(
                "INSERT INTO reverie.records SELECT %s, %s, * FROM unnest(%b::text[], %b::text[])"
                " ON CONFLICT (writer, scope, id) DO UPDATE SET payload = excluded.payload",
                [stream.writer, stream.scope, list(upserts), list(upserts.values())],
            )
        if deleted_ids := [row_id for row_id in payloads if row_id not in upserts]:
            self.connection.execute(
                "DELETE FROM reverie.records WHERE writer = %s AND scope = %s AND id = ANY(%b)",
                [stream.writer, stream.scope, deleted_ids],
            )

    def fetch_confirmations(self) -> list[Confirmation]:
        """Return this member's confirmations, and other readers' confirmations of its streams."""
        return [Confirmation(*row) for row in self.connection.execute("SELECT * FROM reverie.confirmations")]

    def write_confirmations(self, confirmations: Sequence[Confirmation]) -> None:
        self.connection.cursor().executemany(
            "INSERT INTO reverie.confirmations VALUES (%s, %s, %s, %s, %s) ON CONFLICT (reader, writer, scope)"
            " DO UPDATE SET seq = excluded.seq, signature = excluded.signature",
            confirmations,
        )
