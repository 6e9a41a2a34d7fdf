"""Tokens: one file each, named by the hash of the secret.

They live outside the vaults, so that an export carries none and a restored backup restores none.
"""

import json
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Literal

from reverie import Actor, InvalidInput, NotFound, Vault, authorization, config, filesystem
from reverie.serialization import to_json

Role = Literal["person", "agent", "reader"]
ID_CHARS = 12
MAX_NAME_CHARS = 40


@dataclass(frozen=True)
class Token:
    id: str
    name: str
    role: Role
    scope: str | None
    vault: str  # the vault's path
    vault_id: str  # so that another vault at the same path is not opened
    created: str

    @property
    def actor(self) -> Actor:
        return Actor(self.role, "" if self.role == "person" else self.name, self.scope)


def generate_secret() -> str:
    return "rvr_" + secrets.token_urlsafe(32)


def hash_secret(secret: str) -> str:
    """A fast hash is enough for 256 random bits."""
    return sha256(secret.encode("utf-8", "replace")).hexdigest()


def create_token(vault: Vault, name: str, role: Role, scope: str | None = None) -> tuple[Token, str]:
    """Return the token and its secret, which is not stored."""
    _require_person(vault)
    if not (name.strip() and name.isprintable()) or ":" in name or len(name) > MAX_NAME_CHARS:
        raise InvalidInput(f"A token needs a name of up to {MAX_NAME_CHARS} characters, without a colon.")
    if scope and role != "agent":
        raise InvalidInput(f"A {role} reads every scope; only an agent's token takes --scope.")
    secret_hash = hash_secret(secret := generate_secret())
    created = datetime.now(UTC).isoformat()
    token = Token(secret_hash[:ID_CHARS], name, role, scope, str(vault.path), vault.store.id, created)
    filesystem.write_atomically(_get_token_directory() / f"{secret_hash}.json", to_json(token))
    return token, secret


def find_token(secret_hash: str) -> Token | None:
    """Return None if the token's file is missing or corrupt."""
    try:
        return Token(**json.loads((_get_token_directory() / f"{secret_hash}.json").read_text(encoding="utf-8")))
    except FileNotFoundError, ValueError, TypeError:
        return None


def list_tokens(vault: Vault) -> list[Token]:
    """Oldest first."""
    return sorted(_read_vault_tokens(vault).values(), key=lambda token: token.created)


def revoke_token(vault: Vault, id_or_name: str) -> Token:
    """Revoke the token with this id or unique name."""
    tokens_by_path = {
        path: token for path, token in _read_vault_tokens(vault).items() if id_or_name in (token.id, token.name)
    }
    if not tokens_by_path:
        raise NotFound(f"This vault has no token {id_or_name}; `reverie token list` shows them.")
    if len(tokens_by_path) > 1:
        raise InvalidInput(f"Several tokens are called {id_or_name}; use an id from `reverie token list`.")
    path, token = tokens_by_path.popitem()
    path.unlink()
    return token


def _read_vault_tokens(vault: Vault) -> dict[Path, Token]:
    _require_person(vault)
    tokens_by_path = {path: find_token(path.stem) for path in _get_token_directory().glob("*.json")}
    return {path: token for path, token in tokens_by_path.items() if token and token.vault == str(vault.path)}


def _get_token_directory() -> Path:
    return config.get_home_directory() / "tokens"


def _require_person(vault: Vault) -> None:
    authorization.require_person(vault.actor, "manage tokens")
