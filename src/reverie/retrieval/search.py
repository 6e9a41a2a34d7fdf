"""Run the retrieval pipeline on a vault and its mounts, and build the hits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Protocol

import numpy as np

from reverie import config
from reverie.database import get_current_time, to_epoch_microseconds
from reverie.inference import loader
from reverie.retrieval.arrays import FloatArray, IndexArray, Mask, NumberArray
from reverie.retrieval.candidates import Candidates, generate_candidates
from reverie.retrieval.counterparts import add_counterparts
from reverie.retrieval.exchanges import load_exchanges
from reverie.retrieval.features import Features, extract_features
from reverie.retrieval.metadata_cache import get_cache_lock
from reverie.retrieval.query import ParsedQuery, parse_query
from reverie.retrieval.request import SearchRequest
from reverie.retrieval.reranking import Ranking, rerank_candidates
from reverie.retrieval.scoring import load_weights, score_candidates, sum_channel_scores
from reverie.retrieval.threshold import compute_relevance, select_relevant_candidates
from reverie.retrieval.vector_search import MAX_ON_DEMAND_PASSAGES, TIERS
from reverie.storage import edges, vectors
from reverie.storage.clock import get_vault_time
from reverie.storage.sql import Scopes
from reverie.text.dates import parse_periods
from reverie.types import Hit, Memory

if TYPE_CHECKING:
    from reverie.inference.encoders import Embedder
    from reverie.storage.store import Store

# These values were chosen by inspection.
MAX_SNIPPET_SIZE = 1_000
CALIBRATION_HIT_COUNT = 10  # the top score is the highest relevance among this many hits
MIN_TOP_SCORE = 0.01
SCORE_TEMPERATURE = 6  # in logits
MIN_REPORTED_SHARE = 1e-6


class Mount(Protocol):
    """Another vault, of which only memories are searched."""

    @property
    def store(self) -> Store: ...

    @property
    def scopes(self) -> Scopes: ...

    def to_shared_hit(self, hit: Hit) -> Hit | None:
        """Return `hit` as the mounting vault shows it, or None to drop it."""


def search_vault(
    store: Store, settings: config.Settings, request: SearchRequest, mounts: Sequence[Mount] = ()
) -> list[Hit]:
    """Return up to `request.limit` hits from `store` and `mounts`, best first."""
    if not request.limit or not any(map(str.isalnum, request.query)):
        return []
    query = parse_query(request.query, _get_reference_time(request, settings))

    @cache  # the mounts reuse the embedding
    def embed_query(text: str) -> FloatArray:
        embedding: FloatArray = loader.load_embedder(settings).embed([text])[0]
        return embedding

    hits = _search_store(store, settings, request, query, embed_query)
    if request.tier != "message" and not request.confirmed:  # mounts provide only unconfirmed memories
        for mount in mounts:
            mount_request = replace(request, scopes=mount.scopes, tier="memory", confirmed=None)
            mount_hits = _search_store(mount.store, settings, mount_request, query, embed_query)
            shared_hits = filter(None, map(mount.to_shared_hit, mount_hits))
            # Two synced machines of one person may both publish a memory.
            hits += {(hit.id.partition("@")[0], hit.text): hit for hit in shared_hits}.values()
    return add_counterparts(store, request, sorted(hits, key=lambda hit: -hit.score)[: request.limit])


def _search_store(
    store: Store,
    settings: config.Settings,
    request: SearchRequest,
    query: ParsedQuery,
    embed_query: Callable[[str], FloatArray],
) -> list[Hit]:
    embedder = None if request.mode == "fast" else _load_compatible_embedder(store, settings)
    cross_encoder = loader.load_cross_encoder_if_available(settings) if request.mode == "deep" else None
    with get_cache_lock(store), store.snapshot():
        candidates = generate_candidates(store, request, query, embedder, embed_query)
        if not candidates.rows:
            return []
        features = extract_features(candidates)
        channel_scores = score_candidates(candidates, features)
        indices = np.arange(len(candidates.seqs))
        if request.floor:
            indices = indices[_apply_threshold(candidates, features, sum_channel_scores(channel_scores))]
        indices = indices[~np.isin(candidates.seqs[indices], edges.list_replaced_seqs(store, candidates.seqs.tolist()))]
        ranking = Ranking(store, query, request.limit, candidates, features, channel_scores, indices, cross_encoder)
        if not len(indices := rerank_candidates(ranking)):
            return []
        return _build_hits(ranking, indices, request.as_of or max(query.reference_time, get_vault_time(store)))


def _apply_threshold(candidates: Candidates, features: Features, scores: NumberArray) -> Mask:
    """While the best candidates await their vectors, a low cosine is no evidence, so keywords alone may accept them."""
    has_vectors = features.semantic is not None
    is_awaiting_vectors = any(
        cache.last_loaded_seq < seq and candidates.matches.metadata.is_message[seq] == (cache.tier == "message")
        for cache in candidates.vector_caches
        for seq in candidates.top_seqs[:CALIBRATION_HIT_COUNT].tolist()
    )
    is_relevant = np.zeros(len(scores), bool)
    for uses_vectors in {has_vectors, has_vectors and not is_awaiting_vectors}:
        weights = load_weights(uses_vectors)["threshold_features"]
        is_relevant |= select_relevant_candidates(candidates.matches.query, features, scores, weights)
    return is_relevant


def _load_compatible_embedder(store: Store, settings: config.Settings) -> Embedder | None:
    """Return None if there are no vectors to search, the model is unavailable, or another model indexed `store`."""
    model = vectors.find_embedding_state(store)
    if model is None and not any(
        0 < len(vectors.list_unembedded_records(store, tier, 0, MAX_ON_DEMAND_PASSAGES + 1)) <= MAX_ON_DEMAND_PASSAGES
        for tier in TIERS
    ):
        return None
    embedder = loader.load_embedder_if_available(settings)
    if embedder and model and model.fingerprint != embedder.fingerprint:
        loader.log_keyword_fallback(
            f"{store.path.name} was indexed with another model, {model.model}; it awaits `reverie index`."
        )
        return None
    return embedder


def _get_reference_time(request: SearchRequest, settings: config.Settings) -> datetime:
    """The time zone is that of the `timezone` setting, else of the request's timestamp, else of the machine."""
    timestamp = request.now or request.as_of or get_current_time()
    return timestamp.astimezone(settings.zone) if settings.timezone else timestamp


def _build_hits(ranking: Ranking, indices: IndexArray, validity_time: datetime) -> list[Hit]:
    record_ids = [ranking.records[index].id for index in indices.tolist()]
    outdated_ids = edges.get_outdated_message_ids(ranking.store, record_ids, to_epoch_microseconds(validity_time))
    exchanges = load_exchanges(ranking.candidates.matches, ranking.candidates.seqs[indices])
    hits = []
    for index, exchange, (score, why) in zip(
        indices.tolist(), exchanges, _calibrate_scores(ranking, indices), strict=True
    ):
        record, snippet = ranking.records[index], ranking.select_snippet(index, MAX_SNIPPET_SIZE)
        timestamp, ref = (record.observed_at, None) if isinstance(record, Memory) else (record.time, record.ref)
        if not timestamp.utcoffset():  # transcripts use UTC regardless of the user's time zone
            timestamp = timestamp.astimezone(ranking.query.reference_time.tzinfo)
        mentioned_periods = parse_periods(snippet, timestamp.date()) if ranking.features.mentions_date[index] else []
        hits.append(
            Hit(
                id=record.id,
                ref=ref,
                text=snippet,
                score=score,
                why=why,
                tier="memory" if isinstance(record, Memory) else "message",
                time=timestamp,
                scope=record.scope,
                record=record,
                exchange=exchange,
                outdated=record.id in outdated_ids,
                dates=[first_day.isoformat() for first_day, last_day, _ in mentioned_periods if first_day == last_day],
            )
        )
    return hits


def _calibrate_scores(ranking: Ranking, indices: IndexArray) -> list[tuple[float, dict[str, float]]]:
    """Return each hit's score and its shares by channel.

    The top score is an absolute relevance and the others decay from it, so the scores of two vaults are comparable.
    """
    logits = ranking.scores[indices]
    top_score = max(compute_relevance(ranking.features)[indices[:CALIBRATION_HIT_COUNT]].max(), MIN_TOP_SCORE)
    scores = top_score * np.exp((logits - logits[0]) / SCORE_TEMPERATURE)
    channels = ranking.channel_scores
    contributions = np.array([values[indices] for values in channels.values()]).T.clip(min=0) + 1e-12
    share_matrix = contributions * (scores / contributions.sum(axis=1))[:, None]
    return [
        (score, {channel: share for channel, share in zip(channels, shares, strict=True) if share > MIN_REPORTED_SHARE})
        for score, shares in zip(scores.tolist(), share_matrix.tolist(), strict=True)
    ]
