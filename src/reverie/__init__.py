"""Long-term memory and learning for one person and their agents."""

# With string annotations, inspecting `open` does not need the lazily imported classes.
from __future__ import annotations

import os

from reverie.errors import (
    InvalidInput,
    ModelUnavailable,
    NotAllowed,
    NotAVault,
    NotFound,
    ReverieError,
    StorageError,
    TooLarge,
    VaultBusy,
)
from reverie.lazy_import import make_lazy_getattr

TYPE_CHECKING = False  # importing typing would slow down the hook that runs before every tool call
if TYPE_CHECKING:
    from reverie.config import Settings
    from reverie.types import Actor, Anchor, Exchange, Hit, Memory, Message, Proposal, Remembered, StoredMessage
    from reverie.vault import Vault
else:

    def __getattr__(name: str) -> object:
        """Import a public class, or a submodule, on first access."""
        import_submodule = make_lazy_getattr(__name__)
        if name not in __all__:
            return import_submodule(name)
        value = getattr(import_submodule({"Settings": "config", "Vault": "vault"}.get(name, "types")), name)
        return globals().setdefault(name, value)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Actor",
    "Anchor",
    "Exchange",
    "Hit",
    "InvalidInput",
    "Memory",
    "Message",
    "ModelUnavailable",
    "NotAVault",
    "NotAllowed",
    "NotFound",
    "Proposal",
    "Remembered",
    "ReverieError",
    "Settings",
    "StorageError",
    "StoredMessage",
    "TooLarge",
    "Vault",
    "VaultBusy",
    "open",
]


def open(
    path: str | os.PathLike[str] | None = None,
    *,
    actor: Actor | None = None,
    settings: Settings | None = None,
    wait: float = 60.0,
) -> Vault:
    """Open a vault, creating its file if it is missing.

    Args:
        path: The vault's file; by default, the default vault in REVERIE_HOME.
        actor: The caller; by default, the person.
        settings: Used instead of config.toml.
        wait: The timeout, in seconds, for another writer's lock.
    Raises: NotAVault if `path` is another kind of file or has a newer format; StorageError if it cannot be opened.
    """
    from pathlib import Path

    from reverie import Actor, Vault, config, storage

    store = storage.store.Store(config.get_vault_path() if path is None else Path(path), busy_timeout_seconds=wait)
    vault = Vault(store, actor or Actor(), settings)
    vault._resume_erasures()
    return vault
