"""The inputs and results of a dream, and the interface of a language model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol

from reverie.errors import ReverieError
from reverie.types import Memory, Proposal

EvidenceKind = Literal[
    "turn", "correction", "approval", "report", "failure", "candidate", "pair", "unannotated", "subject"
]
Stage = Literal["turns", "second_pass", "summaries"]
RunStatus = Literal["done", "idle", "dry run", "briefed", "started", "failed", "halted", "capped", "off", "rolled back"]


@dataclass
class Passage:
    """An excerpt of a record that gives context to an evidence item. A proposal may quote it."""

    id: str
    role: str
    text: str


@dataclass
class Evidence:
    """A record that a learner reads. `id` is the vault's id, and `ref` the id that a message was ingested with."""

    id: str
    ref: str | None
    kind: EvidenceKind
    text: str
    score: float
    scope: str | None
    time: datetime
    context: list[Passage] = field(default_factory=list)
    session: str | None = None
    copies: list[str] = field(default_factory=list)  # ids of the messages with the same text or error


@dataclass
class Brief:
    """A learner's whole input. `text` is the prompt for a language model, and empty if there is no new evidence."""

    id: str = ""
    text: str = ""
    tokens: int = 0
    waiting: int = 0  # number of evidence items left for a later run
    evidence: list[Evidence] = field(default_factory=list)
    known: list[Memory] = field(default_factory=list)  # existing memories that the evidence may repeat or contradict
    most: int = 0  # maximum number of proposals requested from a model
    notice: str = ""  # tells of turns that were left out because they need a grant


@dataclass
class PreparedBrief:
    """A brief, with what is needed to interpret its answer."""

    brief: Brief
    scope: str | None = None
    processed_ids: list[str] = field(default_factory=list)  # the records that count as read once it is answered
    short_ids: dict[str, list[str]] = field(default_factory=dict)  # id in the prompt: record id, then its copies
    stage: Stage = "turns"


@dataclass
class Estimate:
    """What a language model would be sent in order to read everything that is unread."""

    turns: int
    conversations: int
    briefs: int
    tokens: int  # of prompts and responses together
    withheld: dict[str, int]  # the number of turns that need a grant, by the client that recorded them


@dataclass
class Refusal:
    check: str
    reason: str
    proposal: Proposal | None = None  # never stored: the run log keeps only `check`


@dataclass
class Run:
    id: str
    at: datetime
    learner: str
    status: RunStatus
    message: str = ""
    proposed: list[Memory] = field(default_factory=list)  # in the order of the review queue
    requests: list[str] = field(default_factory=list)  # ids of votes and other requests that are pending review
    updated: list[str] = field(default_factory=list)  # ids of earlier proposals that gained votes or were withdrawn
    retired: list[str] = field(default_factory=list)  # ids of long-unused drafts
    summarized: list[str] = field(default_factory=list)  # ids of the summaries of conversations and entities
    worth_learning: list[int] = field(default_factory=list)  # ids of study inbox items
    refused: list[Refusal] = field(default_factory=list)
    read: int = 0  # number of evidence items in the brief
    waiting: int = 0
    tokens: int = 0
    decision: str | None = None  # the decision that a rollback undoes


@dataclass
class Rollback:
    run: str
    undone: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # changed or erased since the run
    decision: str | None = None  # the argument for `undo`; None in a dry run


@dataclass
class LearnerOutput:
    proposals: Sequence[object]  # untrusted until the guard has validated them
    token_count: int = 0


@dataclass
class Completion:
    text: str
    token_count: int = 0  # as reported by the provider; 0 if it reported none


class LanguageModel(Protocol):
    def complete_prompt(self, prompt: str, schema: dict[str, Any], max_tokens: int) -> Completion: ...


class LearnerError(ReverieError):
    """A timeout, a rate limit or malformed output. `token_count` is None if the cost is unknown.

    The run log stores the message up to its first ": ", so a model's own output must come after that separator.
    """

    def __init__(self, message: str, token_count: int | None = None) -> None:
        super().__init__(message)
        self.token_count = token_count
