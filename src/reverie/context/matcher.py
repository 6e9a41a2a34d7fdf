"""Scores the memories against a prompt: by meaning if the embedder is cached, and otherwise by keywords."""

import re
from typing import NamedTuple

from reverie import context, inference, retrieval
from reverie.config import Settings
from reverie.context.markup import count_bytes
from reverie.context.queries import ContextQueries
from reverie.retrieval.similarity import SimilarMemory, find_similar_memories
from reverie.text.wordlists import ASSENT_PATTERN

KEYWORD_CANDIDATE_COUNT = 40
PROMPT_EDGE_CHARS = 700  # read at each end of a long prompt, whose middle is pasted material
SHORT_PROMPT_BYTES = 30  # a shorter prompt is also read with the turn before it
PREVIOUS_TURN_CHARS = 300  # read from each of its two messages
# Chosen on half of the preference topics, at 90% silence on the off-topic prompts; see `benchmarks.injection`.
KEYWORD_WEIGHT = 0.15
MIN_SEMANTIC_SCORE = 0.115
# The values below were chosen by inspection.
PREVIOUS_TURN_PENALTY = 0.08  # so that the prompt's own matches come first
MIN_KEYWORD_SCORE = 0.3
_MIN_PROMPT_IDF = 2.0  # so that one shared term of a one-word prompt is not a full match
_MAX_PROMPT_IDF = 6.0  # so that a few rare terms match in a long prompt too


class Match(NamedTuple):
    id: str
    margin: float  # the score minus its threshold, so a relevant memory's is not negative
    method: str  # "meaning" or "keywords"


def match_prompt(queries: ContextQueries, settings: Settings, prompt: str, session: str | None) -> list[Match]:
    """Return the scored memories, best first. They include irrelevant memories and untrusted drafts."""
    texts = [prompt]
    if len(prompt) > PROMPT_EDGE_CHARS:
        texts = [prompt[:PROMPT_EDGE_CHARS], prompt[-PROMPT_EDGE_CHARS:]]
    elif is_short_prompt(prompt) and re.fullmatch(ASSENT_PATTERN, prompt, re.IGNORECASE):
        texts = []  # it has no subject of its own
    penalties = [0.0] * len(texts)
    if session and is_short_prompt(prompt) and (previous_turn := _read_previous_turn(queries, session, prompt)):
        texts.append(f"{previous_turn}\n{prompt}")
        penalties.append(PREVIOUS_TURN_PENALTY if texts[1:] else 0)
    if not texts:
        return []

    keyword_scores = [
        {
            similar.memory.id: _score_keywords(similar)
            for similar in find_similar_memories(queries.store, text, queries.scopes, KEYWORD_CANDIDATE_COUNT)
        }
        for text in texts
    ]
    match_by_id: dict[str, Match] = {}
    for score_by_id, penalty in zip(keyword_scores, penalties, strict=True):
        for id, score in score_by_id.items():
            match = Match(id, score - MIN_KEYWORD_SCORE - penalty, "keywords")
            match_by_id[id] = max(match, match_by_id.get(id, match))
    if embedder := inference.loader.find_cached_embedder(settings):
        memory_vectors = retrieval.memory_search.load_memory_vectors(queries.store, embedder, queries.scopes)
        embeddings = embedder.embed(texts)
        baselines = context.background.compute_baselines(embedder, settings.embedder, embeddings)
        scores = memory_vectors.compute_cosines(embeddings)
        index_by_id = {id: index for index, id in enumerate(memory_vectors.ids)}
        for row, score_by_id, penalty, baseline in zip(scores, keyword_scores, penalties, baselines, strict=True):
            row -= baseline + penalty + MIN_SEMANTIC_SCORE
            for id in score_by_id.keys() & index_by_id.keys():
                row[index_by_id[id]] += KEYWORD_WEIGHT * score_by_id[id]
        # A memory that has no vector yet keeps its keyword match.
        margins = zip(memory_vectors.ids, scores.max(axis=0).tolist(), strict=True)
        match_by_id |= {id: Match(id, margin, "meaning") for id, margin in margins}
    return sorted(match_by_id.values(), key=lambda match: -match.margin)


def is_short_prompt(prompt: str) -> bool:
    return count_bytes(prompt) < SHORT_PROMPT_BYTES


def _score_keywords(similar: SimilarMemory) -> float:
    """Return the IDF-weighted fraction of the prompt that the memory contains."""
    prompt_idf = similar.shared_idf / similar.coverage if similar.coverage else 0
    return min(similar.shared_idf / min(max(prompt_idf, _MIN_PROMPT_IDF), _MAX_PROMPT_IDF), 1)


def _read_previous_turn(queries: ContextQueries, session: str, prompt: str) -> str:
    """Return the start of the person's last message and the end of the reply, which is what `prompt` answers."""
    turns = queries.list_recent_turns(session, limit=50)
    if turns and turns[0] == ("user", prompt):  # already captured
        del turns[0]
    user_text, reply = (next((text for role, text in turns if role == name), "") for name in ("user", "assistant"))
    return f"{user_text[:PREVIOUS_TURN_CHARS]}\n{reply[-PREVIOUS_TURN_CHARS:]}".strip()
