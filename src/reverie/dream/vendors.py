"""Which stored text a language model may receive: by default, only what its own vendor's client recorded."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from reverie.config import Settings
from reverie.conversations import catalog
from reverie.storage import messages
from reverie.storage.messages import MessageOrigin
from reverie.types import PERSONAL, Memory, StoredMessage

if TYPE_CHECKING:
    from reverie.storage.sql import Scopes
    from reverie.storage.store import Store

UNKNOWN_CLIENT = "unknown"
# By the first word of the name of a client, a learner or a provider. Any other name is its own vendor.
_VENDORS = {
    "claude": "anthropic",
    "codex": "openai",
    "chatgpt": "openai",
    "gemini": "google",
    "qwen": "alibaba",
    "kimi": "moonshotai",
}
_SINGLE_WORD_VENDORS = ("openai", "google", "cursor")  # their providers and clients have several names


@dataclass
class SendPolicy:
    store: Store
    settings: Settings
    scopes: Scopes  # where the caller may read
    learner_name: str | None  # a learner or an agent; None if the person receives the text
    _clients: dict[tuple[str, str | None], str | None] = field(default_factory=dict)

    def is_scope_allowed(self, scope: str | None) -> bool:
        """Chat exports require the grant "dream:personal"."""
        if self.scopes is not None:
            return (scope or "") in self.scopes
        return scope != PERSONAL or f"dream:{PERSONAL}" in self.settings.grants

    def can_send(self, message: StoredMessage | MessageOrigin) -> bool:
        return self.is_scope_allowed(message.scope) and self.find_withheld_client(message) is None

    def find_withheld_client(self, message: StoredMessage | MessageOrigin) -> str | None:
        """Return the client that recorded `message`, if the learner needs a grant to read it."""
        if self.learner_name is None or message.source is None:  # no client recorded what a program ingested
            return None
        key = message.session, message.scope
        if key not in self._clients:
            client = catalog.find_client(self.store, *key) or UNKNOWN_CLIENT
            grants = {format_grant(self.learner_name, client), format_grant(self.learner_name, "*")}
            is_granted = not grants.isdisjoint(self.settings.dream_grants)
            is_allowed = is_granted or _find_recipient_vendor(self.learner_name) == _get_vendor(client)
            self._clients[key] = None if is_allowed else client
        return self._clients[key]

    def filter_memories(self, memories: Iterable[Memory]) -> list[Memory]:
        """Every agent is served an active memory. Any other is sent only if the messages behind it may be."""
        memories = [memory for memory in memories if self.is_scope_allowed(memory.scope)]
        source_ids = {
            memory.id: {
                anchor.record for anchor in memory.anchors if anchor.record and anchor.relation == "derived_from"
            }
            for memory in memories
            if memory.status != "active"
        }
        origins = messages.list_message_origins(self.store, set().union(*source_ids.values()))
        withheld_ids = {origin.id for origin in origins if self.find_withheld_client(origin)}
        return [memory for memory in memories if withheld_ids.isdisjoint(source_ids.get(memory.id, ()))]


def format_grant(learner_name: str, client: str) -> str:
    """Return the item of the setting `dream_grants` that lets a learner read the conversations of `client`."""
    return f"{learner_name.partition(':')[0]}:{client}"


def _get_vendor(name: str) -> str:
    first_word = name.lower().partition("-")[0]
    return first_word if first_word in _SINGLE_WORD_VENDORS else _VENDORS.get(first_word, name)


def _find_recipient_vendor(learner_name: str) -> str | None:
    """Return None for a provider that its base URL redirects to another server."""
    name, separator, _ = learner_name.partition(":")
    vendor = _get_vendor(name)
    return None if separator and os.environ.get(f"{vendor.upper()}_BASE_URL") else vendor
