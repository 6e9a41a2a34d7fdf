"""PostgreSQL connections, with errors that never contain a password."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from reverie.errors import InvalidInput, NotAllowed, ReverieError
from reverie.sharing.types import HubError, HubUnreachable

try:
    import psycopg
    from psycopg import conninfo, sql
except ImportError:
    raise HubError("The hub requires the PostgreSQL driver; install Reverie with its `hub` extra.") from None

__all__ = ["Connection", "Login", "open_connection", "parse_dsn", "require_tls_if_remote", "set_password", "sql"]

Connection = psycopg.Connection[tuple[Any, ...]]
type Login = Mapping[str, str]  # libpq connection parameters

_LOCAL_HOST_PATTERN = re.compile(r"|localhost|127(\.\d+){3}|::1|[/@].*")  # the default, loopback, or a Unix socket
# In seconds, except tcp_user_timeout, which is in milliseconds.
_NETWORK_TIMEOUTS = {"connect_timeout": "10", "keepalives_idle": "20", "tcp_user_timeout": "60000"}
# A disconnected or stalled client must not hold its locks indefinitely.
_SESSION_TIMEOUTS_SQL = (
    "SET lock_timeout = '30s'; SET statement_timeout = '5min'; SET idle_in_transaction_session_timeout = '5min'"
)


def parse_dsn(dsn: str) -> dict[str, str]:
    """libpq's errors quote `dsn`, and it parses the tail of an unescaped password as a host or port: hide both."""
    try:
        login = {name: str(value) for name, value in conninfo.conninfo_to_dict(dsn).items()}
    except psycopg.Error, ValueError:
        login = {}
    if not login or any("@" in value for name, value in login.items() if name not in ("user", "password")):
        raise InvalidInput(
            "dsn is not a valid connection string; expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE,"
            " with @, / and % in the password percent-encoded."
        )
    return login


def require_tls_if_remote(login: Login) -> dict[str, str]:
    """Return `login` with an sslmode, unless its host is local. libpq's default falls back to plain text silently."""
    hosts = (login.get("hostaddr") or login.get("host") or os.environ.get("PGHOST", "")).lower().split(",")
    is_local = all(map(_LOCAL_HOST_PATTERN.fullmatch, hosts))
    ssl_mode = os.environ.get("PGSSLMODE") or ("" if is_local else "require")
    return {"sslmode": ssl_mode, **login} if ssl_mode else dict(login)


@contextmanager
def open_connection(login: Login) -> Iterator[Connection]:
    """Open an autocommit connection, and translate driver errors to `ReverieError`."""
    dsn = conninfo.make_conninfo("", **{**_NETWORK_TIMEOUTS, **login, "client_encoding": "UTF8"})
    try:
        with psycopg.connect(dsn, autocommit=True, prepare_threshold=None) as connection:
            connection.execute(_SESSION_TIMEOUTS_SQL)
            yield connection
        return
    except psycopg.Error as error:
        translated_error = _translate_error(error, login.get("password", ""))
    raise translated_error  # outside the handler, so that the driver's error is not chained to it


def set_password(connection: Connection, role: str, password: str) -> None:
    """Send only a SCRAM verifier, so that the server cannot log `password`."""
    verifier = connection.pgconn.encrypt_password(password.encode(), role.encode(), b"scram-sha-256").decode()
    connection.execute(sql.SQL("ALTER ROLE {} PASSWORD {}").format(sql.Identifier(role), verifier))


def _translate_error(error: psycopg.Error, password: str) -> ReverieError:
    cause = (error.diag.message_primary or str(error) or type(error).__name__).splitlines()[0]
    cause = (cause.replace(password, "…") if password else cause).rstrip(". ")
    if isinstance(error, psycopg.errors.InsufficientPrivilege):
        return NotAllowed(f"The hub denied the operation ({cause}); check this role's grants.")
    if isinstance(error, psycopg.OperationalError):
        return HubUnreachable(
            f"The connection to the hub failed ({cause}); check the server and the login, and try again.",
            is_password_rejected="password" in cause,  # libpq reports no SQLSTATE for a failed login
            is_locked_out="is not permitted to log in" in cause,
        )
    return HubError(f"A hub query failed ({cause}); check that the database contains an intact hub.")
