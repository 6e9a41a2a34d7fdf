"""Authenticate a secret or a session cookie, and find the vault that it opens."""

import hmac
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reverie import Vault
from reverie.erasure.executor import Receipt
from reverie.interfaces.web import tokens
from reverie.interfaces.web.vault_pool import VaultPool


@dataclass
class Notice:
    """The result of the last action, shown on the next page. `undo` lists the decisions to revert."""

    text: str
    undo: Sequence[str] = ()
    problems: Sequence[str] = ()
    skipped_ids: Sequence[str] = ()  # memories that the action left unchanged


@dataclass
class Session:
    """A signed-in browser. It lasts as long as the server, or until its token is revoked."""

    token_hash: str
    cookie: str
    csrf: str = field(default_factory=secrets.token_urlsafe)
    notice: Notice | None = None
    erasure_results: dict[str, Receipt] = field(default_factory=dict)  # the latest only, by its key in the URL


class Authenticator:
    def __init__(self, owner_vault: Vault) -> None:
        """Sign-in links authenticate as the actor of `owner_vault`, who started the server."""
        self._owner_vault = owner_vault
        self._link_hashes: set[str] = set()
        self._single_use_hashes: set[str] = set()
        self._sessions: dict[str, Session] = {}
        self._cookie_key = secrets.token_bytes()
        self.vaults = VaultPool()
        self._find_owner_vault()  # opened now, so that indexing starts without a request

    def create_link_secret(self, *, single_use: bool = False) -> str:
        """Return a secret that is kept only in memory, and so expires with this process."""
        secret_hash = tokens.hash_secret(secret := tokens.generate_secret())
        self._link_hashes.add(secret_hash)
        if single_use:
            self._single_use_hashes.add(secret_hash)
        return secret

    def authenticate_secret(self, secret: str) -> Vault | None:
        secret_hash = tokens.hash_secret(secret)
        return None if secret_hash in self._single_use_hashes else self._find_vault(secret_hash)

    def sign_in(self, secret: str) -> Session | None:
        """Browsers send a cookie to every port of a host, so the cookie is derived and valid only for pages."""
        secret_hash = tokens.hash_secret(secret)
        cookie = hmac.new(self._cookie_key, secret_hash.encode(), "sha256").hexdigest()
        if self._find_vault(secret_hash) is None:
            return None
        new_session = Session(secret_hash, cookie)
        session = self._sessions.setdefault(cookie, new_session)
        return None if secret_hash in self._single_use_hashes and session is not new_session else session

    def authenticate_cookie(self, cookie: str) -> tuple[Vault | None, Session | None]:
        session = self._sessions.get(cookie)
        return self._find_vault(session.token_hash) if session else None, session

    def _find_vault(self, secret_hash: str) -> Vault | None:
        """The token's file is read on every request, so that revoking takes effect at once."""
        if secret_hash in self._link_hashes:
            return self._find_owner_vault()
        token = tokens.find_token(secret_hash)
        vault = token and self.vaults.find_vault(Path(token.vault), token.vault_id)
        return vault.acting_as(token.actor) if token and vault else None

    def _find_owner_vault(self) -> Vault | None:
        vault = self.vaults.find_vault(self._owner_vault.path, self._owner_vault.store.id)
        return vault and vault.acting_as(self._owner_vault.actor)
