"""Lexical search: read the posting lists of a query's terms, entities and dates from the full-text index."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from reverie.retrieval.arrays import Mask, SeqArray, compute_union
from reverie.retrieval.metadata_cache import MetadataCache
from reverie.retrieval.query import LOW_TERM_WEIGHT, ParsedQuery
from reverie.retrieval.request import SearchRequest
from reverie.storage import fts, records
from reverie.storage.aliases import AliasResolver
from reverie.storage.fts import build_any_match, build_scope_match
from reverie.text.characters import fold_text
from reverie.text.entities import make_entity_token
from reverie.text.index_tokens import make_day_tag, make_month_tag
from reverie.text.tokenization import extract_terms
from reverie.text.translation import Translation

if TYPE_CHECKING:
    from reverie.storage.store import Store

# These values were chosen by inspection.
POSTINGS_PER_QUERY = 16_000  # divided among the terms, which keeps a query's cost constant as the vault grows
MIN_POSTINGS_PER_TERM = 400
MAX_POSTINGS_PER_TERM = 2_000
MAX_INTERSECTED_TERMS = 3
MIN_PREFIX_CHARS = 4
PREFIX_MATCH_CONFIDENCE = 0.7
TRANSLATION_WEIGHT = 0.8
CHARACTER_TRANSLATION_WEIGHT = 0.4  # for a word of one character, which has many senses
MAX_LINKED_ENTITIES = 8
MAX_LINKED_ENTITY_FREQUENCY = 40  # a more frequent entity is not distinctive
MAX_PERIOD_DAYS = 100
IDF_SMOOTHING_RECORDS = 10  # so that a term in both records of a two-record vault can still be rare


@dataclass
class PostingList:
    token: str  # empty for a speaker's name and for a translation
    seqs: SeqArray  # readable records, ascending
    document_frequency: float  # an estimate if the list is truncated
    weight: float = 1.0
    confidence: float = 1.0  # below 1 for a prefix match
    translation: Translation | None = None

    @property
    def terms(self) -> list[str]:
        """The index terms of which a matching record contains one."""
        return self.translation.target_terms if self.translation else [self.token]

    @property
    def is_truncated(self) -> bool:
        return self.document_frequency > len(self.seqs)

    @property
    def is_essential(self) -> bool:
        return self.weight > LOW_TERM_WEIGHT

    @property
    def allows_prefix_match(self) -> bool:
        return (
            self.is_essential
            and len(self.token) >= MIN_PREFIX_CHARS
            and self.token.isalnum()
            and not self.token.isdigit()
        )


class KeywordSearcher:
    """The full-text index, restricted to the scopes and filters of one request."""

    def __init__(self, store: Store, metadata: MetadataCache, request: SearchRequest) -> None:
        self.store, self.metadata, self.request = store, metadata, request
        self.filter = metadata.build_filter(request)
        self._scope_clause = "" if self.filter.covers_all_scopes else f" AND {build_scope_match(store, request.scopes)}"
        self._has_result_filter = self.filter.readable_count != np.count_nonzero(self.filter.result_mask)

    @cached_property
    def _memory_expression(self) -> str:
        return build_scope_match(self.store, self.request.scopes, ["memory"])

    def compute_idf(self, document_frequency: float) -> float:
        """Return the smoothed BM25 inverse document frequency."""
        non_matching_count = max(self.filter.readable_count - document_frequency, 0) + IDF_SMOOTHING_RECORDS
        return math.log(1 + non_matching_count / (document_frequency + 0.5))

    def search_terms(self, query: ParsedQuery, speakers: dict[str, int], period_mask: Mask | None) -> list[PostingList]:
        """Return a posting list for each term of `query`, each name in `speakers`, and each matching translation."""
        term_budget = POSTINGS_PER_QUERY // max(len(query.term_weights), 1)
        limit = max(min(max(term_budget, MIN_POSTINGS_PER_TERM), MAX_POSTINGS_PER_TERM), 2 * self.request.limit)
        speaker_terms = {term for name in speakers for term in extract_terms(name)}
        exact_lists = [
            self._read_postings(term, f'"{term}"', limit, weight, period_mask)
            for term, weight in query.term_weights.items()
            if term not in speaker_terms
        ]
        posting_lists = [
            self._search_prefix(postings, limit)
            if not postings.document_frequency and postings.allows_prefix_match
            else postings
            for postings in exact_lists
        ]
        self._add_intersection_matches(posting_lists)
        posting_lists += [self._search_speaker(name, code, limit) for name, code in speakers.items()]
        self._add_alias_matches(posting_lists, query.text, limit)
        return posting_lists + self._search_translations(query, posting_lists, limit, period_mask)

    def search_entities(self, tokens: Iterable[str]) -> list[PostingList]:
        return [self._read_postings(token, f'"{token}"', MIN_POSTINGS_PER_TERM) for token in tokens]

    def search_linked_entities(self, query: ParsedQuery, seed_rows: Sequence[records.IndexedText]) -> list[PostingList]:
        """Return the posting lists of distinctive entities that `seed_rows` mention and `query` does not."""
        weights: defaultdict[str, float] = defaultdict(float)
        for rank, row in enumerate(seed_rows, start=1):
            tokens = row.names.split()
            for token in tokens:
                weights[token] += 1 / rank / math.sqrt(len(tokens))
        query_tokens = {*query.entity_tokens, *(make_entity_token(term) for term in query.term_weights)}
        linked_tokens = sorted(weights.keys() - query_tokens, key=lambda token: (-weights[token], token))
        posting_lists = []
        for token in linked_tokens[:MAX_LINKED_ENTITIES]:
            seqs, is_truncated = self._read_seqs(f'"{token}"', MAX_LINKED_ENTITY_FREQUENCY, self.filter.readable_mask)
            if not is_truncated and len(seqs) > 1:
                posting_lists.append(PostingList(token, seqs, len(seqs), weights[token]))
        return posting_lists

    def search_date_mentions(self, query: ParsedQuery) -> SeqArray:
        """Return the records whose text mentions a day within the query's periods."""
        tags: set[str] = set()
        for first_day, last_day, _ in (span.period for span in query.time_spans):
            day_count = min((last_day - first_day).days + 1, MAX_PERIOD_DAYS)
            days = [first_day + timedelta(offset) for offset in range(day_count)]
            tags |= {*map(make_day_tag, days), *(map(make_month_tag, days) if len(days) > 7 else ())}
        if not tags:
            return np.zeros(0, np.intp)
        return self._read_seqs(build_any_match(tags), MAX_POSTINGS_PER_TERM, self.filter.result_mask)[0]

    def _search_prefix(self, unmatched: PostingList, limit: int) -> PostingList:
        """Match longer and shorter forms of a term: "auth" finds "authorize", and "linter" finds "lint"."""
        term = unmatched.token
        stem = re.sub(r"(?<=.{4})(er|or|ist|ment)$", "", term)
        seqs = self._read_seqs(f'("{term}" * OR "{stem}")', limit, self.filter.readable_mask)[0]
        return PostingList(term, seqs, len(seqs), unmatched.weight, PREFIX_MATCH_CONFIDENCE)

    def _search_translations(
        self, query: ParsedQuery, source_lists: list[PostingList], limit: int, period_mask: Mask | None
    ) -> list[PostingList]:
        """A translation counts as no rarer than its source word, since either language may be rare in a vault."""
        frequency_by_term = {postings.token: postings.document_frequency for postings in source_lists}
        posting_lists = []
        for translation in query.translations:
            weight = CHARACTER_TRANSLATION_WEIGHT if len(translation.word) == 1 else TRANSLATION_WEIGHT
            postings = self._read_postings("", build_any_match(translation.target_terms), limit, weight, period_mask)
            source_terms = frequency_by_term.keys() & translation.source_terms  # a speaker's name is no source term
            if source_terms and len(postings.seqs):
                frequency = max(postings.document_frequency, min(frequency_by_term[term] for term in source_terms))
                posting_lists.append(replace(postings, document_frequency=frequency, translation=translation))
        return posting_lists

    def _search_speaker(self, name: str, code: int, limit: int) -> PostingList:
        """Treat a speaker's name as one term, which also matches that speaker's own messages."""
        mentions = self._read_postings(name, _build_conjunction(extract_terms(name)) or "__", limit)
        own_seqs = np.flatnonzero((self.metadata.speaker_code == code) & self.filter.readable_mask)
        seqs = compute_union(mentions.seqs, own_seqs[-MAX_POSTINGS_PER_TERM:])
        return PostingList("", seqs, mentions.document_frequency + len(own_seqs))

    def _add_intersection_matches(self, posting_lists: list[PostingList]) -> None:
        """Frequent terms may co-occur rarely, in records that are older than each truncated list reaches."""
        truncated_lists = [postings for postings in posting_lists if postings.is_truncated and postings.is_essential]
        if len(truncated_lists) > 1:
            rarest = sorted(truncated_lists, key=lambda postings: postings.document_frequency)[:MAX_INTERSECTED_TERMS]
            expression = _build_conjunction(postings.token for postings in rarest)
            seqs = self._read_seqs(expression, MIN_POSTINGS_PER_TERM, self.filter.result_mask)[0]
            for postings in rarest:
                postings.seqs = compute_union(postings.seqs, seqs)

    def _add_alias_matches(self, posting_lists: list[PostingList], text: str, limit: int) -> None:
        for name_terms, alias_tokens in self._find_aliased_names(text):
            alias_seqs = self._read_seqs(_build_entity_expression(alias_tokens), limit, self.filter.readable_mask)[0]
            for postings in posting_lists:
                if postings.token in name_terms:
                    seqs = compute_union(postings.seqs, alias_seqs)
                    postings.document_frequency += len(seqs) - len(postings.seqs)
                    postings.seqs = seqs

    def _read_postings(
        self, token: str, expression: str, limit: int, weight: float = 1, period_mask: Mask | None = None
    ) -> PostingList:
        metadata, result_mask = self.metadata, self.filter.result_mask
        seqs, is_truncated = self._read_seqs(expression, limit, self.filter.readable_mask, narrow_range=False)
        if not is_truncated:
            return PostingList(token, seqs, len(seqs), weight)
        last_seq = metadata.ledger_position.seq
        estimated_frequency = len(seqs) * last_seq / (last_seq - seqs[0] + 1) + 1
        # The newest records must not displace memories, or records selected by a filter or by the query's periods.
        extra_seqs = []
        if 0 < metadata.memory_count < metadata.record_count:
            in_memories = f"{expression} AND {self._memory_expression}"
            extra_seqs.append(self._read_seqs(in_memories, MIN_POSTINGS_PER_TERM, result_mask, narrow_range=False)[0])
        if period_mask is not None:
            extra_seqs.append(self._read_seqs(expression, limit, period_mask)[0])
        if self._has_result_filter:
            extra_seqs.append(self._read_seqs(expression, limit, result_mask)[0])
        seqs = compute_union(seqs, *extra_seqs)
        document_frequency = max(min(estimated_frequency, self.filter.readable_count), len(seqs) + 1)
        return PostingList(token, seqs, document_frequency, weight)

    def _read_seqs(
        self, expression: str, limit: int, mask: Mask, *, narrow_range: bool = True
    ) -> tuple[SeqArray, bool]:
        """Return about `limit` of the newest matching seqs in `mask`, and whether older matches may remain."""
        first_seq, last_seq = 0, self.metadata.ledger_position.seq
        if narrow_range and mask is not self.filter.readable_mask:
            first_seq, last_seq = int(mask.argmax()), mask.tobytes().rfind(1)
        pages, match_count, page_size = [], 0, limit
        while True:
            joined_seqs = fts.fetch_postings(
                self.store, expression + self._scope_clause, first_seq, last_seq, page_size
            )
            seqs = np.fromstring(joined_seqs, np.intp, sep=",")
            pages.append(seqs[mask[seqs]])
            match_count += len(pages[-1])
            if len(seqs) < page_size or match_count >= limit // 2:
                return np.concatenate(pages)[::-1], len(seqs) == page_size
            last_seq, page_size = int(seqs[-1]) - 1, page_size * 4

    def _find_aliased_names(self, text: str) -> list[tuple[set[str], set[str]]]:
        """For each name in `text` that has aliases, return its terms and the entity tokens of all its names."""
        alias_groups = AliasResolver(self.store, self.request.scopes).group_tokens()
        if not alias_groups:
            return []
        words = re.findall(r"[\w+#]+", fold_text(text), re.ASCII)
        phrases = [" ".join(words[start : start + length]) for length in (1, 2, 3) for start in range(len(words))]
        phrase_by_token = {make_entity_token(phrase): phrase for phrase in phrases}
        names = []
        for tokens in alias_groups.values():
            for token in tokens:
                unspaced_name = token[1:] if not token.isascii() and token[1:] in fold_text(text).casefold() else None
                if phrase := phrase_by_token.get(token, unspaced_name):
                    names.append((set(extract_terms(phrase)), tokens))
        return names


def _build_conjunction(tokens: Iterable[str]) -> str:
    return " AND ".join(f'"{token}"' for token in tokens)


def _build_entity_expression(tokens: Iterable[str]) -> str:
    """Match entities by token and also by their terms, since entity extraction misses lower-case names."""
    conjunctions = (_build_conjunction(extract_terms(token[1:])) for token in tokens)
    return "(" + " OR ".join([build_any_match(tokens), *(f"({clause})" for clause in conjunctions if clause)]) + ")"


def find_mentioned_speakers(metadata: MetadataCache, query: ParsedQuery) -> dict[str, int]:
    """Return the code of each speaker whose name occurs in `query`, by name."""
    text = query.text.casefold()
    return {
        name: code
        for name, code in metadata.speaker_codes.items()
        if name and len(name) > 1 and name.casefold() in text and compile_name_pattern(name).search(query.text)
    }


def compile_name_pattern(name: str) -> re.Pattern[str]:
    """A name that is also a stop word, such as Will, is matched case-sensitively."""
    return re.compile(
        rf"(?<![a-zA-Z]){re.escape(name)}(?:['’]s)?(?![a-zA-Z])", re.IGNORECASE if extract_terms(name) else 0
    )
