"""The validated parameters of one search."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from reverie.database import to_epoch_microseconds
from reverie.errors import InvalidInput
from reverie.storage.sql import Scopes
from reverie.types import NETWORKS, Mode, Tier

MAX_LIMIT = 1_000
CHANNELS = ("keywords", "meaning", "entities", "time", "context")  # public: they are keys of `Hit.why`


@dataclass(frozen=True)
class SearchRequest:
    """The fields from `limit` to `confirmed` are the parameters of `Vault.recall`."""

    query: str
    scopes: Scopes = ("",)  # "" is the global scope; None is every scope
    limit: int = 10
    now: datetime | None = None  # the reference time for relative dates in `query`
    as_of: datetime | None = None
    mode: Mode = "default"
    floor: bool = True  # whether to apply the relevance threshold
    kind: str | Collection[str] | None = None
    tier: Tier | None = None
    since: datetime | None = None
    until: datetime | None = None  # exclusive
    speaker: str | None = None  # a speaker's name, "user" or "assistant"
    confirmed: bool | None = None
    current_scope: str | None = None  # of several projects, the one whose records are preferred
    enabled_channels: Collection[str] = CHANNELS  # the ablation benchmark omits one at a time

    def __post_init__(self) -> None:
        if not isinstance(self.query, str):
            raise InvalidInput(f"query must be a string, not {type(self.query).__name__}.")
        if not isinstance(self.limit, int) or not 0 <= self.limit <= MAX_LIMIT:
            raise InvalidInput(f"limit must be an integer from 0 to {MAX_LIMIT:,}, not {self.limit!r}.")
        _validate_choices("mode", [self.mode], get_args(Mode))
        _validate_choices("tier", [self.tier] if self.tier else [], get_args(Tier))
        _validate_choices("kind", self.kinds, NETWORKS)
        for timestamp in self.now, self.as_of, self.since, self.until:
            if timestamp is not None:
                to_epoch_microseconds(timestamp)  # raises InvalidInput for a naive datetime

    @property
    def kinds(self) -> list[str]:
        return [self.kind] if isinstance(self.kind, str) else list(self.kind or ())


def _validate_choices(parameter: str, values: Collection[str], choices: Collection[str]) -> None:
    for value in values:
        if value not in choices:
            raise InvalidInput(f"{parameter} must be one of {', '.join(choices)}, not {value!r}.")
