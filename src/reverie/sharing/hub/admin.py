"""The statements that require the database owner: creating the hub, and managing its roles and grants."""

from collections.abc import Collection
from pathlib import Path

from reverie.errors import InvalidInput
from reverie.sharing.hub.postgres import Connection, set_password, sql
from reverie.sharing.hub.protocol import HUB_FORMAT
from reverie.storage.mirror import CONTROL_SCOPE

MIN_SERVER_VERSION = 150_000  # PostgreSQL 15


def get_role_name(hub_id: str, member_name: str = "") -> str:
    """Return a member's role, or the group role if `member_name` is empty. Roles are server-wide, hence `hub_id`."""
    return f"reverie_{hub_id}" + (f"_{member_name}" if member_name else "")


class HubAdmin:
    def __init__(self, connection: Connection, hub_id: str) -> None:
        self.connection = connection
        self.hub_id = hub_id

    def _quote_role(self, member_name: str = "") -> sql.Identifier:
        return sql.Identifier(get_role_name(self.hub_id, member_name))

    def create_hub(self, steward_name: str, steward_key: str, password: str) -> None:
        info = self.connection.info
        if info.server_version < MIN_SERVER_VERSION or info.parameter_status("server_encoding") != "UTF8":
            raise InvalidInput("A hub requires PostgreSQL 15 or later, and a database with the encoding UTF8.")
        if self.connection.execute("SELECT FROM pg_namespace WHERE nspname = 'reverie'").rowcount:
            raise InvalidInput("The database already contains a hub; ask its steward for an invitation.")
        schema = Path(__file__).with_name("schema.sql").read_text(encoding="utf-8")
        with self.connection.transaction():
            self.connection.execute(sql.SQL(schema).format(members=self._quote_role()))
            self.connection.execute("INSERT INTO reverie.hub VALUES (%s, %s)", [self.hub_id, HUB_FORMAT])
            self.upsert_member(steward_name, password)
            self.set_login_enabled(steward_name, True)
            self.grant_scopes(steward_name, [CONTROL_SCOPE], may_write=True)
            self.connection.execute("UPDATE reverie.members SET key = %s", [steward_key])

    def drop_hub(self, steward_name: str) -> None:
        """Revert `create_hub`."""
        statement = sql.SQL("DROP SCHEMA reverie CASCADE; DROP ROLE {}, {}")
        self.connection.execute(statement.format(self._quote_role(steward_name), self._quote_role()))

    def has_joined(self, member_name: str) -> bool:
        query = "SELECT FROM reverie.members WHERE name = %s AND key IS NOT NULL"
        return self.connection.execute(query, [member_name]).rowcount > 0

    def has_role(self, member_name: str) -> bool:
        return self.connection.execute("SELECT FROM reverie.members WHERE name = %s", [member_name]).rowcount > 0

    def upsert_member(self, member_name: str, password: str) -> None:
        """Create the member's role, or renew its unused invitation, and set its password."""
        role = get_role_name(self.hub_id, member_name)
        cursor = self.connection.execute("UPDATE reverie.members SET invited_at = now() WHERE name = %s", [member_name])
        if not cursor.rowcount:
            statement = sql.SQL("CREATE ROLE {} IN ROLE {}")
            self.connection.execute(statement.format(self._quote_role(member_name), self._quote_role()))
            self.connection.execute("INSERT INTO reverie.members (name, role) VALUES (%s, %s)", [member_name, role])
        set_password(self.connection, role, password)

    def set_login_enabled(self, member_name: str, enabled: bool) -> None:
        statement = sql.SQL("ALTER ROLE {} LOGIN" if enabled else "ALTER ROLE {} NOLOGIN")
        self.connection.execute(statement.format(self._quote_role(member_name)))

    def grant_scopes(self, member_name: str, scopes: Collection[str], *, may_write: bool) -> None:
        self.connection.cursor().executemany(
            "INSERT INTO reverie.grants VALUES (%s, %s, %s, %s)"
            " ON CONFLICT (role, scope) DO UPDATE SET may_write = excluded.may_write",
            [(get_role_name(self.hub_id, member_name), member_name, scope, may_write) for scope in scopes],
        )

    def revoke_scopes(self, member_name: str, scopes: Collection[str]) -> dict[str, int]:
        """Return the member's last batch number by scope. Revoking its last scope also revokes the control scope."""
        from_grants = "FROM reverie.grants WHERE member = %(name)s"
        parameters = {"name": member_name, "scopes": list(scopes), "control": CONTROL_SCOPE}
        with self.connection.transaction():
            self.connection.execute(f"DELETE {from_grants} AND scope = ANY(%(scopes)s)", parameters)
            self.connection.execute(
                f"DELETE {from_grants} AND NOT EXISTS (SELECT {from_grants} AND scope != %(control)s)", parameters
            )
        with self.connection.transaction():
            self.connection.execute("LOCK reverie.batches IN SHARE MODE")  # waits for writes already in progress
            heads = self.connection.execute("SELECT scope, seq FROM reverie.streams WHERE writer = %s", [member_name])
            return dict(heads.fetchall())

    def revoke_write_access(self, member_name: str, scope: str) -> None:
        query = "UPDATE reverie.grants SET may_write = false WHERE member = %s AND scope = %s"
        self.connection.execute(query, [member_name, scope])

    def delete_payloads(self, member_name: str, scopes: Collection[str]) -> None:
        self.connection.execute(
            "DELETE FROM reverie.records WHERE writer = %s AND scope = ANY(%s)", [member_name, list(scopes)]
        )
