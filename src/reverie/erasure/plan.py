"""Step 2 of an erasure: compute the cascade from a selection. The preview and the erasure use the same plan."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from reverie.erasure.selection import VOTE_RELATIONS, Selection
from reverie.erasure.spans import Redaction, Span, find_quote_spans
from reverie.memories import conflicts
from reverie.memories.votes import adjust_votes
from reverie.storage import edges, ingestion, records, tombstones
from reverie.storage.edges import Edge
from reverie.storage.fts import build_any_match
from reverie.storage.messages import get_messages_by_id
from reverie.storage.notes import ALIAS, CONFLICT, SKILL_EXPORT, list_notes
from reverie.text.entities import extract_entity_tokens, make_entity_token
from reverie.types import StoredMessage

if TYPE_CHECKING:
    from reverie.storage.store import Store
    from reverie.storage.transaction import Transaction

# Bounds the search for other mentions of an alias; each text version is one index row. Chosen by inspection.
ASSUMED_MAX_VERSIONS_PER_RECORD = 10


@dataclass
class ErasurePlan:
    selected_ids: set[str]
    erased_ids: list[str]  # records and notes, the selected ones first
    redacted_messages: dict[str, StoredMessage]  # by id, as they will be after the erasure
    moved_anchors: dict[Edge, Span]  # the new span of each anchor into a redacted message
    removed_votes: list[Edge]
    removed_passages: list[str]  # the text of the redacted spans

    @property
    def reweighed_ids(self) -> list[str]:
        """The memories that remain but lose a vote."""
        return sorted({edge.source for edge in self.removed_votes})

    @property
    def fingerprint(self) -> str:
        affected_ids = sorted(self.erased_ids), sorted(self.redacted_messages), self.reweighed_ids
        return sha256(repr(affected_ids).encode()).hexdigest()[:32]


def plan_erasure(store: Store, selection: Selection) -> ErasurePlan:
    """Plan to erase `selection`, the message spans that its memories quote, and everything derived from either."""
    quoted_spans, originals = _find_quoted_spans(store, selection.record_ids)
    partially_selected_ids = {*selection.metadata_replacements, *selection.redacted_spans} - selection.record_ids
    originals |= get_messages_by_id(store, partially_selected_ids - originals.keys())
    redactions = {
        id: Redaction(message.text, [*quoted_spans.get(id, ()), *selection.redacted_spans.get(id, ())])
        for id, message in originals.items()
    }
    redacted_messages: dict[str, StoredMessage] = {}
    for id, redaction in redactions.items():
        metadata: dict[str, Any] = selection.metadata_replacements.get(id, {})
        if metadata or redaction.spans:
            redacted_messages[id] = replace(originals[id], text=redaction.redacted_text, **metadata)
    emptied_ids = {id for id in redacted_messages if redactions[id].spans and not redactions[id].has_remaining_words}
    votes = selection.memory_ids_by_vote_seq
    selected_votes = [edge for edge in edges.list_edges(store, source=set(votes.values())) if edge.seq in votes]
    selected_ids = selection.record_ids | selection.note_ids | emptied_ids
    return _compute_cascade(store, selected_ids, redacted_messages, redactions, selected_votes)


def plan_replay(store: Store, erased_ids: Iterable[str], redacted_messages: Mapping[str, StoredMessage]) -> ErasurePlan:
    """Plan to repeat a vault's erasures and redactions on `store`, a copy that predates them."""
    originals = get_messages_by_id(store, redacted_messages)
    changed_messages = {
        id: redacted_messages[id] for id, original in originals.items() if original != redacted_messages[id]
    }
    redactions = {
        id: Redaction.from_texts(originals[id].text, message.text) for id, message in changed_messages.items()
    }
    # A message whose redaction cannot be reproduced is erased whole.
    selected_ids = {id for id, redaction in redactions.items() if redaction.redacted_text != changed_messages[id].text}
    selected_ids.update(records.get_labels(store, erased_ids, 0))
    return _compute_cascade(store, selected_ids, changed_messages, redactions, [])


def apply_plan(tx: Transaction, plan: ErasurePlan, refresh_files: Callable[[], object] = lambda: None) -> None:
    notes = list_notes(tx.store, id=[id for id in plan.erased_ids if id.startswith("n")])
    skill_export_ids = [note.id for note in notes if note.type == SKILL_EXPORT.name]
    tx.remove_rows("edges", [edge.seq for edge in (*plan.moved_anchors, *plan.removed_votes)])
    tx.erase_records(id for id in plan.erased_ids if id not in skill_export_ids)
    if skill_export_ids:  # these notes are the only record of the exported files' location, so they are erased last
        refresh_files()
        tx.erase_records(skill_export_ids)
    tombstones.add_tombstones(tx, plan.erased_ids)
    ingestion.replace_messages(tx, list(plan.redacted_messages.values()))
    moved_edges = [
        (edge.source, edge.relation, edge.target, start, stop, edge.reference)
        for edge, (start, stop) in plan.moved_anchors.items()
    ]
    tx.insert_rows("edges", moved_edges, "redact")
    vote_deltas: Counter[str] = Counter()
    for edge in plan.removed_votes:
        vote_deltas[edge.source] += -1 if edge.relation == "supported_by" else 1
    for id in plan.reweighed_ids:
        adjust_votes(tx, id, vote_deltas[id])
    conflict_bodies = [CONFLICT.get_body(note) for note in notes if note.type == CONFLICT.name]
    disputed_ids = {id for body in conflict_bodies for id in (body["old"], body["new"])}
    if remaining_ids := disputed_ids.difference(plan.erased_ids):
        conflicts.refresh_disputes(tx, sorted(remaining_ids))


def _find_quoted_spans(
    store: Store, record_ids: Collection[str]
) -> tuple[dict[str, list[Span]], dict[str, StoredMessage]]:
    """Return the spans to redact from each message that anchors a selected memory, and those messages, both by id.

    The spans are the quote itself and every other occurrence of the quote or of the memory's text.
    """
    memory_ids = [id for id in record_ids if not id.startswith("t")]
    anchors = edges.list_edges(store, source=memory_ids, relation=("derived_from", "supported_by"))
    quoted_messages = get_messages_by_id(store, {edge.target for edge in anchors if edge.target} - set(record_ids))
    anchors = [edge for edge in anchors if edge.target in quoted_messages]
    text_versions = _get_text_versions(store, {edge.source for edge in anchors})
    spans: dict[str, list[Span]] = defaultdict(list)
    for edge in anchors:
        message, quotes = quoted_messages[str(edge.target)], text_versions[edge.source]
        if edge.start is not None and edge.stop is not None:
            spans[message.id].append((edge.start, edge.stop))
            quotes = [*quotes, message.text[edge.start : edge.stop]]
        spans[message.id] += [span for quote in quotes for span in find_quote_spans(quote, message.text)]
    return spans, quoted_messages


def _compute_cascade(
    store: Store,
    selected_ids: set[str],
    redacted_messages: Mapping[str, StoredMessage],
    redactions: Mapping[str, Redaction],
    selected_votes: Iterable[Edge],
) -> ErasurePlan:
    shortened_ids = [id for id in redacted_messages.keys() - selected_ids if redactions[id].spans]
    anchors = [edge for edge in edges.list_edges(store, target=shortened_ids) if edge.source not in selected_ids]
    text_versions = _get_text_versions(store, {edge.source for edge in anchors})
    removed_votes = set(selected_votes)
    invalidated_ids = set()
    moved_anchors = {}
    for edge in anchors:
        redaction = redactions[str(edge.target)]
        span = edge.start or 0, len(redaction.original_text) if edge.stop is None else edge.stop
        is_note = edge.source not in text_versions  # it has no text to compare, so it counts as invalidated
        if is_note or redaction.is_anchor_invalidated(*span, "\n".join(text_versions[edge.source])):
            if edge.relation in VOTE_RELATIONS:
                removed_votes.add(edge)
            elif edge.relation == "derived_from":
                invalidated_ids.add(edge.source)
        elif edge.stop is not None and (new_span := redaction.map_span(*span)) != span:
            moved_anchors[edge] = new_span

    erased_ids = edges.list_ids_with_dependents(store, [*sorted(selected_ids), *sorted(invalidated_ids)])
    cascade_ids = set(erased_ids)
    erased_ids += [id for id in _iter_orphaned_aliases(store, cascade_ids, redacted_messages) if id not in cascade_ids]
    removed_votes.update(edges.list_edges(store, target=erased_ids, relation=VOTE_RELATIONS))
    return ErasurePlan(
        selected_ids=selected_ids,
        erased_ids=erased_ids,
        redacted_messages={id: redacted_messages[id] for id in sorted(redacted_messages.keys() - cascade_ids)},
        removed_passages=[
            redaction.original_text[start:stop] for redaction in redactions.values() for start, stop in redaction.spans
        ],
        moved_anchors={
            edge: span
            for edge, span in moved_anchors.items()
            if edge.source not in cascade_ids and edge not in removed_votes
        },
        removed_votes=sorted(
            (edge for edge in removed_votes if edge.source not in cascade_ids), key=lambda edge: edge.seq
        ),
    )


def _iter_orphaned_aliases(
    store: Store, erased_ids: set[str], redacted_messages: Mapping[str, StoredMessage]
) -> Iterator[str]:
    """Yield the id of each alias note for which the erasure removes the last mention of either name."""
    row_limit = ASSUMED_MAX_VERSIONS_PER_RECORD * (len(erased_ids) + len(redacted_messages)) + 1
    for alias in list_notes(store, ALIAS.name):
        for token in map(make_entity_token, (alias.key, ALIAS.get_body(alias)["entity"])):
            mentioning_ids = records.list_matching_ids(store, build_any_match([token]), row_limit)
            if mentioning_ids and all(
                id in erased_ids
                or (id in redacted_messages and token not in extract_entity_tokens(redacted_messages[id].text))
                for id in mentioning_ids
            ):
                yield alias.id
                break


def _get_text_versions(store: Store, ids: Iterable[str]) -> dict[str, list[str]]:
    texts_by_id: dict[str, list[str]] = {}
    for id, text in records.list_texts_by_id(store, ids):
        texts_by_id.setdefault(id, []).append(text)
    return texts_by_id
