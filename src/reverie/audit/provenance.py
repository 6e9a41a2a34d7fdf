"""Provenance: the origins and the dependents of an injected context, a memory or a message."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING

from reverie.database import from_epoch_microseconds
from reverie.storage import edges, ledger, notes, records
from reverie.storage.notes import DECISION, SERVING, Note
from reverie.storage.sql import Scopes
from reverie.types import Memory, StoredMessage

if TYPE_CHECKING:
    from reverie.storage.store import Store

MAX_LISTED_INJECTIONS = 10  # per memory
MAX_SEARCHED_INJECTIONS = 1_000  # the most recent ones
DEPENDENCY_RELATIONS = ("derived_from", "supported_by", "opposed_by", "supersedes")


@dataclass
class Step:
    id: str | None
    type: str  # "message", a memory's kind, a note's type, "version", "reference" or "erased"
    relation: str = ""  # to its parent
    depth: int = 0
    parent: str | None = None
    text: str = ""
    quote: str | None = None
    source: str | None = None  # the file that a message was imported from
    line: int | None = None
    at: datetime | None = None
    author: str | None = None
    state: str | None = None  # a memory's status, or a note's state


@dataclass
class Trace:
    """Both lists are in depth-first order. They are empty, and `subject` is None, for an unknown id."""

    id: str
    subject: Step | None = None
    origins: list[Step] = field(default_factory=list)
    dependents: list[Step] = field(default_factory=list)


class Tracer:
    """Traverses the provenance graph within `readable_scopes` (None for all scopes)."""

    def __init__(self, store: Store, readable_scopes: Scopes) -> None:
        self.store = store
        self.readable_scopes = readable_scopes

    def trace(self, id: str) -> Trace:
        with self.store.snapshot():
            if (subject := self._find_step(id)) is None:
                return Trace(id)
            injection_ids = notes.list_injection_ids(self.store, id, MAX_LISTED_INJECTIONS, MAX_SEARCHED_INJECTIONS)
            injections = [
                replace(step, depth=1, parent=id)
                for injection_id in injection_ids
                if (step := self._find_step(injection_id, "served"))
            ]
            origins = _walk_depth_first(id, self._iter_origins)
            return Trace(id, subject, origins, _walk_depth_first(id, self._iter_dependents) + injections)

    def _find_readable_node(self, id: str) -> Memory | StoredMessage | Note | None:
        node = records.find_record(self.store, id) or notes.find_note(self.store, id)
        if self.readable_scopes is None or node is None:
            return node
        # Other note types, such as decisions, refer to records of any scope, so an agent may not read them.
        if isinstance(node, Note) and node.type != SERVING.name:
            return None
        return node if (node.scope or "") in self.readable_scopes else None

    def _find_step(self, id: str, relation: str = "", quote: str | None = None) -> Step | None:
        match self._find_readable_node(id):
            case Memory() as memory:
                return Step(
                    id,
                    memory.kind,
                    relation,
                    text=memory.text,
                    quote=quote,
                    at=memory.observed_at,
                    author=memory.author,
                    state=memory.status,
                )
            case StoredMessage() as message:
                return Step(
                    id,
                    "message",
                    relation,
                    text=message.text,
                    quote=quote,
                    source=message.source,
                    line=message.line,
                    at=message.time,
                    author=message.speaker or message.role,
                )
            case Note() as note:
                text = (
                    f"{note.key}: {'; '.join(DECISION.get_body(note)['basis'])}" if note.type == DECISION.name else ""
                )
                return Step(id, note.type, relation, text=text, at=note.at, author=note.author, state=note.state)
        return None

    def _iter_origins(self, id: str) -> Iterator[Step | None]:
        node = self._find_readable_node(id)
        if isinstance(node, Memory):
            yield from self._iter_versions(id)
            for anchor in node.anchors:
                if anchor.reference or not anchor.record:
                    yield Step(None, "reference", anchor.relation, text=anchor.reference or "", quote=anchor.quote)
                else:
                    yield self._find_step(anchor.record, anchor.relation, anchor.quote)
            for edge in edges.list_edges(self.store, source=id, relation="supersedes"):
                yield self._find_step(str(edge.target), "supersedes")
        elif isinstance(node, Note) and node.type == SERVING.name:
            for memory_id in SERVING.get_body(node)["ids"]:
                if step := self._find_step(memory_id, "served"):
                    yield step
                elif self.readable_scopes is None:  # otherwise it may only be unreadable
                    yield Step(memory_id, "erased", "served")

    def _iter_versions(self, memory_id: str) -> Iterator[Step]:
        for _, version, decision_id, author, seq, action, timestamp in ledger.list_version_writes(
            self.store, [memory_id]
        ):
            text = f"version {version}: {action}, ledger entry {seq}"
            if decision_id and (decision := self._find_step(decision_id, "written_by")):
                yield replace(decision, text=f"{text}; {decision.text}")
            else:
                yield Step(
                    None, "version", "written_by", text=text, at=from_epoch_microseconds(timestamp), author=author
                )

    def _iter_dependents(self, id: str) -> Iterator[Step | None]:
        for edge in edges.list_edges(self.store, target=id, relation=DEPENDENCY_RELATIONS):
            yield self._find_step(edge.source, edge.relation)


def _walk_depth_first(root_id: str, iter_neighbors: Callable[[str], Iterator[Step | None]]) -> list[Step]:
    """A node that is reached twice is listed twice and expanded once."""
    steps = []
    visited_ids = {root_id}
    stack = [(root_id, filter(None, iter_neighbors(root_id)))]
    while stack:
        parent_id, neighbors = stack[-1]
        if (step := next(neighbors, None)) is None:
            stack.pop()
            continue
        steps.append(replace(step, depth=len(stack), parent=parent_id))
        if step.id and step.id not in visited_ids:
            visited_ids.add(step.id)
            stack.append((step.id, filter(None, iter_neighbors(step.id))))
    return steps
