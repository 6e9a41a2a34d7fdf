"""The argument and result types of `Vault`. Every hook imports this module, so it stays small."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Final, Literal, TypedDict, cast

Kind = Literal["fact", "decision", "constraint", "lesson", "skill", "preference", "opinion", "rule", "summary"]
Network = Literal["world", "experience", "opinion", "observation"]
Status = Literal["pending", "active", "superseded", "retired", "rejected"]
Origin = Literal["person", "agent", "dream", "import", "shared"]
Tier = Literal["message", "memory"]
Mode = Literal["fast", "default", "deep"]
Event = Literal["rejection", "interrupt", "failure", "success"]
Relation = Literal["derived_from", "supported_by", "opposed_by", "supersedes", "awaits_quote", "about"]
Outcome = Literal["created", "duplicate", "refined", "superseded", "outdated", "disputed", "pending"]

NETWORKS: dict[Kind, Network] = {
    "fact": "world",
    "decision": "world",
    "constraint": "world",
    "lesson": "experience",
    "skill": "experience",
    "preference": "opinion",
    "opinion": "opinion",
    "rule": "opinion",
    "summary": "observation",
}
GUIDANCE_KINDS: tuple[Kind, ...] = ("rule", "preference", "constraint", "lesson", "skill")  # they direct behaviour
PERSONAL = "personal"  # the scope of chat exports, which an agent reads only by grant
ALL_PROJECTS = "*"  # as the scope of a grant: every scope but PERSONAL


@dataclass(frozen=True)
class Actor:
    """Who is calling. An agent reads the global scope, its own `scope`, and what the settings grant to its name."""

    role: Literal["person", "agent", "dream", "reader"] = "person"
    name: str = ""
    scope: str | None = None
    overridden: bool = False  # the person, from inside an agent's shell; the ledger records it

    @property
    def label(self) -> str:
        return f"{self.role}:{self.name}" if self.name else self.role


@dataclass
class Message:
    """One thing that was said. `role` is "user" only for the person's own words; else "assistant" or "tool"."""

    id: str
    session: str
    time: datetime
    role: str
    text: str
    speaker: str | None = None
    scope: str | None = None
    event: Event | None = None  # a signal to learn from
    source: str | None = None  # the file that it came from
    line: int | None = None


@dataclass
class StoredMessage:
    """A message in a vault: `id` is the vault's, `ref` the one that it was ingested with."""

    id: str
    ref: str
    session: str
    time: datetime
    role: str
    text: str
    speaker: str | None
    scope: str | None
    event: Event | None
    source: str | None
    line: int | None
    turn: int


@dataclass
class Anchor:
    """Where a memory came from: a passage of a record, or a `reference` to something outside."""

    record: str | None = None
    quote: str | None = None
    reference: str | None = None
    relation: Relation = "derived_from"


class MemoryDetail(TypedDict, total=False):
    """Every key of `Memory.detail`. Read them through `get_memory_detail`.

    All keys have one policy, because `detail` is a column of the memory's version: they are exported and restored
    with it, `forget` searches their values, and they are erased with it. Other vaults see only the keys in
    `PUBLISHED_DETAIL_KEYS` and `MOUNTED_DETAIL_KEYS`.
    """

    when: str  # the condition under which the memory applies
    paths: list[str]  # triggers: globs, relative to the project's root
    commands: list[str]  # triggers: prefixes of shell commands, matched by whole words
    enforce: bool  # deny the tool calls that match a trigger; set only by the person
    examples: list[str]  # prompts that need the memory; `derive_cues` adds them to its indexed and embedded text
    written_in: str  # of an agent's global draft: the hash of that agent's scope, outside which it is not injected
    about_replies: bool  # a preference about reply style; no prompt resembles it, so a session's start favours it
    shadows: list[str]  # ids of the global memories that this project memory overrides
    merged_into: str  # the id of the memory that replaced this duplicate
    open: bool  # a core block that agents may edit
    name: str  # of a skill
    steps: str  # of a skill
    file: str  # the first imported file that states it
    also: list[str]  # the other imported files that state it
    item_start: int  # where an imported statement's own text starts, after the headings and lead-in that it shares
    adopted: str  # the id of the foreign memory that it is a copy of
    ruling: str  # the hub ruling that disputes or overrules it
    fact: dict[str, Any]  # subject, relation, value and model version, in the hub's ontology
    worded: int  # the normalized text hash for which `fact` is valid


# Sent to a hub, and copied on adoption.
PUBLISHED_DETAIL_KEYS: Final = ("when", "steps", "paths", "commands", "about_replies")
MOUNTED_DETAIL_KEYS: Final = (*PUBLISHED_DETAIL_KEYS, "fact")  # readable through a mount


@dataclass
class Memory:
    """One version of a short, typed, dated statement."""

    id: str
    text: str
    kind: Kind
    scope: str | None
    status: Status
    origin: Origin
    author: str
    confidence: float
    confirmed: bool
    observed_at: datetime  # when this text version was stated
    valid_from: datetime
    valid_to: datetime | None = None
    key: str | None = None
    pinned: str | None = None  # the core block's name
    disputed: bool = False
    votes: int = 0
    cues: str = ""  # additional search terms
    detail: dict[str, Any] = field(default_factory=dict)
    version: int = 1
    decision: str | None = None  # the recorded decision that wrote this version
    recorded_at: datetime | None = None
    anchors: list[Anchor] = field(default_factory=list)

    @property
    def network(self) -> Network:
        return NETWORKS[self.kind]

    @property
    def trust(self) -> tuple[bool, int, float]:
        """A sort key for the parties to a conflict: the greater is the more trusted."""
        return self.confirmed, ("shared", "dream", "agent", "import", "person").index(self.origin), self.confidence


def get_memory_detail(memory: Memory) -> MemoryDetail:
    """Return `memory.detail` with its declared keys. The field is a plain dict because its JSON schema is public."""
    return cast("MemoryDetail", memory.detail)


@dataclass
class Exchange:
    """A request of the person, and the reply that settled it."""

    request: StoredMessage
    reply: StoredMessage


@dataclass
class Hit:
    """One answer of `recall`. `text` is the passage that matched; `why` is each channel's share of `score`."""

    id: str
    ref: str | None
    text: str
    score: float
    why: dict[str, float]
    tier: Tier
    time: datetime
    scope: str | None
    record: Memory | StoredMessage
    outdated: bool = False  # a message whose memory has been superseded
    dates: list[str] = field(default_factory=list)  # ISO days that the text mentions
    mount: str | None = None  # the other vault that it was read from
    exchange: Exchange | None = None  # None for a memory, and for a message that has no request or no reply


@dataclass
class Remembered:
    memory: Memory
    outcome: Outcome
    related: list[Memory] = field(default_factory=list)


@dataclass
class Proposal:
    """What a learner hands in. `anchors` are (record id, quoted words); `targets` are the memories that it acts on."""

    op: str = "add"
    kind: str = "rule"
    text: str = ""
    confidence: float | None = None
    anchors: Sequence[tuple[str, str]] = ()
    targets: Sequence[str] = ()
    scope: str | None = None  # None: the scope of its evidence
    everywhere: bool = False  # global, whatever the scope of its evidence
    when: str | None = None
    cues: Sequence[str] = ()
    repeats: Sequence[str] = ()  # ids of further turns that say the same
    examples: Sequence[str] = ()
    paths: Sequence[str] = ()
    commands: Sequence[str] = ()
    relation: str | None = None  # of the op "judge": same, replaces, contradicts or unrelated
    entity: str | None = None  # of the op "summarize": the entity's name; None for a conversation
