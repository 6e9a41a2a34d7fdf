"""The parameters of one context."""

from collections.abc import Sequence
from typing import NamedTuple

from reverie.config import Settings


class ContextRequest(NamedTuple):
    """The fields after `settings` are the parameters of `Vault.context`."""

    settings: Settings
    budget: int
    prompt: str | None = None
    topic: str | None = None
    session: str | None = None
    subagent: str | None = None
    client: str | None = None
    explain: Sequence[str] = ()

    @property
    def is_start(self) -> bool:
        return self.prompt is None and self.topic is None
