"""Select the memories that a memory may replace, duplicate or conflict with. Nothing here writes."""

from dataclasses import dataclass, field
from datetime import datetime

from reverie import retrieval
from reverie.memories.pairs import is_comparable
from reverie.memories.validity import get_effective_time, is_valid_at, list_successors
from reverie.relations.classifier import BACKGROUND_RANK, CALIBRATED_EMBEDDER, select_salient_similarities
from reverie.relations.parser import parse_statement
from reverie.relations.tokenizer import get_synonyms
from reverie.retrieval.similarity import find_similar_memories
from reverie.storage import memories, vectors
from reverie.storage.store import Store
from reverie.text.tokenization import extract_terms
from reverie.types import Memory

# All limits and thresholds in this module were chosen by inspection.
KEYWORD_CANDIDATE_COUNT = 4
VECTOR_CANDIDATE_COUNT = BACKGROUND_RANK + 1
MIN_TERM_OVERLAP = 0.3
MIN_TERM_COVERAGE = 0.5
MAX_HISTORY_QUERY_TERMS = 24
MAX_HISTORY_ROWS = 16


@dataclass(frozen=True)
class Candidates:
    targets: list[Memory] = field(default_factory=list)  # replaced by id or by key, without classification
    cross_scope: list[Memory] = field(default_factory=list)  # the same key, where one is global and one is not
    similar: list[Memory] = field(default_factory=list)  # to be classified; may repeat or include the memory itself
    historical: list[Memory] = field(default_factory=list)  # superseded, but valid at the memory's effective time
    close_match_ids: set[str] = field(default_factory=set)  # reported as related, whatever their classification
    similarities: dict[str, float] = field(default_factory=dict)  # calibrated cosines, by candidate id


def find_candidates(store: Store, memory: Memory, explicit_targets: list[Memory], now: datetime) -> Candidates:
    """Return exact candidates if `memory` has a key or explicit targets, and keyword candidates otherwise."""
    same_key, cross_scope = [], []
    if memory.key:
        same_key = memories.list_memories_by_key(store, memory.key, memory.scope, memory.observed_at)
        cross_scope = memories.list_key_matches_in_other_scopes(store, memory.key, memory.scope)
    targets = {target.id: target for target in explicit_targets + same_key if target.id != memory.id}
    if targets or memory.key or not is_comparable(memory):
        return Candidates(targets=list(targets.values()), cross_scope=cross_scope)
    return find_keyword_candidates(store, memory, now)


def find_keyword_candidates(store: Store, memory: Memory, now: datetime) -> Candidates:
    matches = find_similar_memories(store, memory.text, _get_search_scopes(memory), KEYWORD_CANDIDATE_COUNT + 1)
    # In a large scope, one rare term shared by chance can give a high coverage, so two are required.
    similar = [
        match.memory
        for match in matches
        if match.memory_coverage >= MIN_TERM_OVERLAP
        or (match.coverage >= MIN_TERM_COVERAGE and len(match.shared_terms) > 1)
    ]
    similar += _list_same_attribute_memories(store, memory)
    historical = _list_historical_memories(store, memory) if get_effective_time(memory) < now else []
    for predecessor in historical:
        similar += [predecessor, *list_successors(store, predecessor)]
    close_match_ids = {
        match.memory.id for match in matches if min(match.coverage, match.memory_coverage) >= MIN_TERM_OVERLAP
    }
    return Candidates(similar=similar, historical=historical, close_match_ids=close_match_ids)


def find_vector_candidates(store: Store, memory: Memory) -> Candidates:
    """Return the nearest neighbours of `memory`. Under another embedder, they are classified by their text only."""
    scopes = _get_search_scopes(memory)
    nearest = retrieval.vector_search.find_nearest_memories(store, memory.id, scopes, VECTOR_CANDIDATE_COUNT)
    embedding = vectors.find_embedding_state(store)
    is_calibrated = embedding is not None and embedding.model == CALIBRATED_EMBEDDER
    similarities = {neighbour.id: cosine for neighbour, cosine in nearest if is_calibrated}
    return Candidates(
        similar=[neighbour for neighbour, _ in nearest[:KEYWORD_CANDIDATE_COUNT]],
        similarities=select_salient_similarities(similarities),
    )


def _get_search_scopes(memory: Memory) -> tuple[str, ...] | None:
    """A global memory is compared with every scope (None), because any project may shadow it."""
    return ("", memory.scope) if memory.scope else None


def _list_same_attribute_memories(store: Store, memory: Memory) -> list[Memory]:
    """Match on a single-valued attribute: "I moved to Oslo" shares no term with "I live in Porto"."""
    statement = parse_statement(memory.text)
    if statement.subject:
        return []
    attributes = statement.get_groups("single")
    phrase_terms = [extract_terms(phrase) for attribute in attributes for phrase in get_synonyms(attribute)]
    query_terms = {phrase[-1] for phrase in phrase_terms if phrase}
    matches = memories.list_memories_with_any_term(
        store,
        query_terms,
        _get_search_scopes(memory),
        "active",
        get_effective_time(memory),
        KEYWORD_CANDIDATE_COUNT + 1,
    )
    return [match for match in matches if attributes & parse_statement(match.text).get_groups("single")]


def _list_historical_memories(store: Store, memory: Memory) -> list[Memory]:
    timestamp = get_effective_time(memory)
    query_terms = extract_terms(memory.text)[:MAX_HISTORY_QUERY_TERMS]
    matches = memories.list_memories_with_any_term(
        store, query_terms, [memory.scope or ""], "superseded", timestamp, MAX_HISTORY_ROWS
    )
    return [match for match in matches if is_valid_at(match, timestamp)][:KEYWORD_CANDIDATE_COUNT]
