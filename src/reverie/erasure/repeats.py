"""Detection of records that repeat an erased text, such as an agent's reply. They are erased only on request."""

from collections import Counter
from typing import TYPE_CHECKING

from reverie.erasure.plan import ErasurePlan
from reverie.storage import records
from reverie.storage.fts import list_newest_matches
from reverie.text.entities import extract_entity_tokens
from reverie.text.tokenization import extract_terms

if TYPE_CHECKING:
    from reverie.storage.store import Store

# All chosen by inspection. The limits keep the cost independent of the vault's size.
MAX_SOURCE_RECORDS = 50
MAX_SOURCE_TEXTS = 100  # text versions of those records
MAX_TOKENS_PER_TEXT = 24
MAX_POSTINGS_PER_TOKEN = 40
MAX_PARTIAL_MATCHES = 60
MAX_FULL_MATCHES = 1_000
MAX_RARE_NAME_RECORDS = 8  # a name in at most this many records identifies the text by itself
MIN_SHARED_TERM_RATIO = 0.6


def find_repeats(store: Store, plan: ErasurePlan, source_ids: set[str]) -> list[str]:
    """Return the records that `plan` keeps and that share most terms, or a rare name, with one of `source_ids`."""
    erased_ids = set(plan.erased_ids)
    repeat_ids = []
    for _, source_text in records.list_texts_by_id(store, sorted(source_ids)[:MAX_SOURCE_RECORDS])[:MAX_SOURCE_TEXTS]:
        source_terms = set(extract_terms(source_text))
        min_shared_terms = max(MIN_SHARED_TERM_RATIO * len(source_terms), min(len(source_terms), 2), 1)
        candidate_seqs, rare_names = _find_candidates(store, source_text, source_terms)
        for id, text in records.list_texts_by_seq(store, candidate_seqs):
            if id in erased_ids:
                continue
            if id in plan.redacted_messages:
                text = plan.redacted_messages[id].text
            if len(source_terms.intersection(extract_terms(text))) >= min_shared_terms or (
                rare_names and not rare_names.isdisjoint(extract_entity_tokens(text))
            ):
                repeat_ids.append(id)
    return list(dict.fromkeys(repeat_ids))


def _find_candidates(store: Store, source_text: str, source_terms: set[str]) -> tuple[list[int], set[str]]:
    """Return the seqs of the records that may repeat `source_text`, and the rare entity tokens in that text."""
    longest_terms = sorted(source_terms, key=lambda term: (-len(term), term))[:MAX_TOKENS_PER_TEXT]
    names = extract_entity_tokens(source_text)[:MAX_TOKENS_PER_TEXT]
    postings = {
        token: list_newest_matches(store, f'"{token}"', MAX_POSTINGS_PER_TOKEN) for token in (*longest_terms, *names)
    }
    scores: Counter[int] = Counter()
    for seqs in postings.values():  # weighted by inverse document frequency
        scores.update(dict.fromkeys(seqs, MAX_POSTINGS_PER_TOKEN**2 // max(len(seqs), 1)))
    candidate_seqs = [seq for seq, _ in scores.most_common(MAX_PARTIAL_MATCHES)]
    if longest_terms:
        candidate_seqs += list_newest_matches(store, " ".join(f'"{term}"' for term in longest_terms), MAX_FULL_MATCHES)
    return candidate_seqs, {name for name in names if len(postings[name]) <= MAX_RARE_NAME_RECORDS}
