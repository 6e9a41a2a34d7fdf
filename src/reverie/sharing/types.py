"""The results and errors of sharing. A `scope` of None is the global scope."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from reverie.errors import ReverieError


class HubError(ReverieError):
    """A hub operation failed."""


class HubUnreachable(HubError):
    """The connection failed or was interrupted. No data is lost, and the call can be retried."""

    def __init__(self, message: str, *, is_password_rejected: bool = False, is_locked_out: bool = False) -> None:
        super().__init__(message)
        self.is_password_rejected = is_password_rejected
        self.is_locked_out = is_locked_out


@dataclass
class Grant:
    reader: str  # the reading vault's id
    path: Path
    scopes: list[str | None]


@dataclass
class Mounted:
    name: str
    path: Path
    scopes: list[str | None]
    problem: str | None = None


@dataclass
class Invitation:
    name: str
    scopes: list[str | None]
    address: str  # the server's host and port, as written in the invitation
    invitation: str | None = field(repr=False)  # None for a member who has joined and only gains scopes


@dataclass
class Problem:
    """A hub row (id@writer) or a writer's stream that failed verification."""

    id: str
    scope: str | None
    reason: str


@dataclass
class Synced:
    published: int = 0
    withdrawn: int = 0  # own rows deleted from the hub, including erased ones
    pulled: int = 0
    removed: int = 0  # other writers' rows deleted from the mirror
    erased: list[str] = field(default_factory=list)  # local records derived from erased shared memories
    rejected: list[Problem] = field(default_factory=list)
    revoked: bool = False  # this member has no grant left


@dataclass
class Side:
    ref: str
    writer: str
    text: str
    observed_at: datetime


@dataclass
class Dispute:
    """`keep` is a side's ref, "both", or None while the steward's ruling is pending."""

    id: str
    scope: str | None
    conflict: str
    sides: list[Side]
    keep: str | None
    by: str | None
    grounds: str
    model: int
    at: datetime


@dataclass
class Merged:
    compared: int = 0
    settled: list[Dispute] = field(default_factory=list)
    queued: list[Dispute] = field(default_factory=list)


@dataclass
class ModelPreview:
    version: int
    unchanged: int = 0
    renamed: dict[str, int] = field(default_factory=dict)  # facts by "old → new"
    orphaned: list[Side] = field(default_factory=list)  # facts that the new version treats as free text
    contested: list[str] = field(default_factory=list)  # "subject relation" with several values where one is allowed
    applied: bool = False


@dataclass
class Recomputed:
    id: str
    same: bool = False
    conclusion: str = "unproven"
    text: str | None = None
    steps: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    hub_checked: bool = False


@dataclass
class SharedScope:
    scope: str | None
    may_write: bool
    published: bool
    memories: dict[str, int]  # by writer
    readers: list[str]


@dataclass
class HubStatus:
    name: str
    steward: str
    is_steward: bool
    address: str
    key: str
    last_sync: datetime | None
    model_version: int
    members: list[str]
    invited: list[str]  # and not yet joined
    trusted: list[str]
    scopes: list[SharedScope]
    rulings: int
    open_conflicts: int
    rejected: list[Problem]
    unconfirmed: list[str]  # readers that have not confirmed an erasure by this vault


@dataclass
class SharingStatus:
    grants: list[Grant]
    mounts: list[Mounted]
    hub: HubStatus | None
