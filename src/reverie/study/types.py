"""The parameter and result types of `Study`, and the output of its parsers."""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

from reverie.study.mastery import Level
from reverie.types import Anchor

Rating = Literal["again", "hard", "good", "easy"]
State = Literal["new", "learning", "review", "relearning"]
RelationKind = Literal["prerequisite", "part_of", "related"]

RATINGS: tuple[Rating, ...] = ("again", "hard", "good", "easy")  # stored as 1 to 4
STATES: tuple[State, ...] = ("new", "learning", "review", "relearning")  # stored as 0 to 3


@dataclass
class Card:
    """`question` and `answer` are as written; `front` and `back` are what a review shows."""

    id: int
    question: str
    answer: str
    front: str
    back: str
    cloze: int | None
    concept: str | None
    tags: list[str]
    state: State
    due: datetime | None
    reviewed: datetime | None
    stability: float | None
    difficulty: float | None


@dataclass
class Review:
    card: int
    at: datetime
    rating: Rating
    duration_ms: int | None = None
    id: int | None = None


@dataclass
class Concept:
    name: str
    level: Level
    mastery: float
    cards: int  # includes the cards of its parts
    aliases: list[str]
    prerequisites: list[str]
    part_of: list[str]
    related: list[str]
    depth: int  # the length of its longest prerequisite chain


@dataclass
class Suggestion:
    """An inbox item: a topic that an agent or a dream proposes for learning."""

    id: int
    topic: str
    reason: str
    anchor: Anchor
    author: str
    at: datetime
    state: Literal["open", "accepted", "dismissed"]


@dataclass
class Suggested:
    """Omits the item's content: a duplicate may come from a scope that the caller cannot read."""

    id: int
    outcome: Literal["created", "duplicate"]


@dataclass
class AffectedRecords:
    """The study records that an erasure affects: `suggestions` are deleted, the others only on request."""

    suggestions: list[Suggestion] = field(default_factory=list)
    cards: list[Card] = field(default_factory=list)
    concept_names: dict[int, str] = field(default_factory=dict)  # by concept id; the name or alias that matches
    problem: str | None = None  # why the study file could not be searched


@dataclass
class Due:
    """Counts of today's remaining cards. `cards` lists the first of them, in review order."""

    due: int
    learning: int
    review: int
    new: int
    next_due: datetime | None  # the earliest of all scheduled cards
    cards: list[Card]


@dataclass
class DayCount:
    day: date
    count: int


@dataclass
class CurvePoint:
    day: date
    retention: float


@dataclass
class Progress:
    cards: int
    states: dict[State, int]
    reviews: int
    due: int
    streak: int  # consecutive days with a review, up to today or yesterday
    recall_rate: float | None  # of the learned cards reviewed during `past`
    levels: dict[Level, int]  # concepts at each level
    past: list[DayCount]
    forecast: list[DayCount]


@dataclass
class Imported:
    """Counts of rows; a cloze row creates several cards."""

    added: int = 0
    updated: int = 0
    unchanged: int = 0
    warnings: list[str] = field(default_factory=list)


@dataclass
class NoteInput:
    """A note that is not stored yet. `source_location`, such as "line 3", prefixes its errors."""

    question: str
    answer: str = ""
    concept: str | None = None
    tags: list[str] = field(default_factory=list)
    guid: str | None = None
    source_location: str = ""
    history: dict[int, list[Review]] = field(default_factory=dict)  # by cloze number


@dataclass
class Relation:
    """`source` is a prerequisite of, a part of, or related to `target`."""

    source: str
    kind: RelationKind
    target: str
    source_location: str = ""


@dataclass
class Deck:
    """The parsed content of a card file."""

    notes: list[NoteInput] = field(default_factory=list)
    relations: list[Relation] = field(default_factory=list)
    aliases: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
