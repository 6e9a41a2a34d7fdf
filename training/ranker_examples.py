"""Build the ranker's training examples from suites and histories, with the shipped candidates and features.

Suites contain only full questions about messages, so four kinds of example are added:

- Keyword queries sampled from the messages. Every message that contains all the keywords is relevant.
- Questions about the memories in benchmarks/data/notes.txt, in vaults with and without messages.
- Unanswerable prompts, for the threshold: benchmarks/data/unrelated.txt and the questions of other vaults.
- Suite questions without their speakers' names, since a name alone reveals that a question is answerable.
"""

import json
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path

from benchmarks import histories, suites
from benchmarks.suites import Case, Question
from reverie import Vault
from reverie.inference.loader import load_embedder
from reverie.retrieval.candidates import generate_candidates
from reverie.retrieval.features import Features, extract_features
from reverie.retrieval.keyword_search import compile_name_pattern
from reverie.retrieval.query import ParsedQuery, parse_query
from reverie.retrieval.request import SearchRequest
from reverie.text.characters import is_unspaced
from reverie.text.tokenization import extract_terms

FOLD_COUNT = 5
KEYWORD_SUITE, ANONYMIZED_SUITE, UNRELATED_SUITE = "keyword queries", "without names", "unrelated"
MAX_KEYWORD_QUERY_MATCHES = 5
_CANDIDATE_IDS_SQL = """
    SELECT coalesce(ref, id), session FROM records WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq"""
_MATCHING_REFS_SQL = "SELECT ref FROM records WHERE seq IN (SELECT rowid FROM search WHERE search MATCH ?)"


@dataclass
class Example:
    suite: str
    fold: int
    question: Question
    query: ParsedQuery
    features: Features
    candidate_ids: list[tuple[str, str]]  # the message id and session id of each candidate

    @property
    def is_answerable(self) -> bool:
        return bool(self.question["messages"] or self.question["sessions"])


def collect_examples(suite_paths: list[Path]) -> dict[str, list[Example]]:
    """Return the examples of each recall mode."""
    examples_by_mode: dict[str, list[Example]] = {"fast": [], "default": []}
    for suite, group_index, vault, questions in chain(generate_question_sets(suite_paths), generate_history_sets()):
        for question, (mode, examples) in product(questions, examples_by_mode.items()):
            if example := build_example(suite, group_index % FOLD_COUNT, vault, question, mode):
                examples.append(example)
    return examples_by_mode


def build_example(suite: str, fold: int, vault: Vault, question: Question, mode: str) -> Example | None:
    """Return None if `question` has no candidates."""
    embedder = load_embedder(vault.settings)
    query = parse_query(question["text"], suites.get_reference_time(question))
    request = SearchRequest(question["text"], scopes=None, limit=suites.HIT_LIMIT)
    with vault.store.snapshot():
        candidates = generate_candidates(
            vault.store, request, query, None if mode == "fast" else embedder, lambda text: embedder.embed([text])[0]
        )
        if not candidates.rows:
            return None
        candidate_ids = vault.store.fetch_rows(_CANDIDATE_IDS_SQL, [json.dumps(candidates.seqs.tolist())])
        if exchange_by_ref := question.get("exchange_by_ref"):
            candidate_ids = [(ref, exchange_by_ref.get(ref, ref)) for ref, _ in candidate_ids]
        return Example(suite, fold, question, query, extract_features(candidates), candidate_ids)


def generate_question_sets(suite_paths: list[Path]) -> Iterator[tuple[str, int, Vault, list[Question]]]:
    """Yield a suite name, the index of a case or note group, an open vault, and questions for that vault."""
    unrelated_texts, groups = suites.read_data_lines(suites.DATA_DIRECTORY / "unrelated.txt"), suites.read_note_groups()
    for path in suite_paths:
        for index, case in enumerate(suites.read_cases(path)):
            with suites.open_case_vault(case) as vault:
                yield suites.get_suite_name(path), index, vault, case["questions"]
                yield KEYWORD_SUITE, index, vault, list(generate_keyword_queries(case, vault))
                yield ANONYMIZED_SUITE, index, vault, list(generate_anonymized_questions(case))
                if index < 2:
                    yield UNRELATED_SUITE, index, vault, build_negative_questions(unrelated_texts, case["questions"][0])
            if index < len(groups) and len(case["messages"]) < 1_000:  # memories and messages must share one scale
                with suites.open_notes_vault(groups, case) as (vault, question_groups):
                    yield "messages beside notes", index, vault, case["questions"][::4]
                    yield "notes beside messages", index, vault, augment_questions(question_groups[index], vault)[::2]
    with suites.open_notes_vault(groups) as (vault, question_groups):
        for index, questions in enumerate(question_groups):
            yield "notes", index, vault, augment_questions(questions, vault)
    for index, group in enumerate(groups):
        with suites.open_notes_vault([group]) as (vault, (questions,)):
            yield "notes", index, vault, augment_questions(questions, vault)
            negative_texts = unrelated_texts[index % 2 :: 2] + [
                text for _, text in (groups[index - 1] if index else [])
            ]
            yield UNRELATED_SUITE, index, vault, build_negative_questions(negative_texts, questions[0])


def generate_history_sets() -> Iterator[tuple[str, int, Vault, list[Question]]]:
    """Yield as `generate_question_sets` does. Each project is one fold."""
    unrelated_texts = suites.read_data_lines(suites.DATA_DIRECTORY / "unrelated.txt")
    for index, project in enumerate(histories.list_projects()):
        with suites.open_history_vault(project) as (vault, case_by_suite):
            for suite, case in case_by_suite.items():
                yield suite, index, vault, case["questions"]
            case = case_by_suite[suites.HISTORY_SUITES[0]]
            yield KEYWORD_SUITE, index, vault, list(generate_keyword_queries(case, vault))
            yield UNRELATED_SUITE, index, vault, build_negative_questions(unrelated_texts, case["questions"][0])


def augment_questions(questions: list[Question], vault: Vault) -> list[Question]:
    """Add a copy of each question with one word of its answer: the notes' questions share fewer than real ones do."""
    copies = []
    for question in questions:
        word = random.Random(question["text"]).choice(extract_words(vault.get(question["messages"][0]).text))
        copies.append(question | {"text": f"{question['text']} {word}"})
    return [*questions, *copies]


def extract_words(text: str) -> list[str]:
    return [word for word in re.findall(r"[A-Za-z]{3,}|[\u4e00-\u9fff]{2}", text) if extract_terms(word)]


def build_negative_questions(texts: list[str], template: Question) -> list[Question]:
    return [template | {"text": text, "messages": [], "sessions": []} for text in texts]


def generate_anonymized_questions(case: Case) -> Iterator[Question]:
    speakers = {message["speaker"] for message in case["messages"]} - {None}
    for question in case["questions"][::4] if speakers else ():
        text = question["text"]
        for speaker in speakers:
            text = compile_name_pattern(speaker).sub("", text)
        yield question | {"text": text}


def generate_keyword_queries(case: Case, vault: Vault) -> Iterator[Question]:
    rng = random.Random(case["id"])
    case_text = " ".join(message["text"] for message in case["messages"]).lower()
    note_words = {
        word.lower() for group in suites.read_note_groups() for text, _ in group for word in extract_words(text)
    }
    absent_words = sorted(word for word in note_words if word.isascii() and word[:4] not in case_text) or [""]
    for _ in range(len(case["questions"]) // 3 + 2):
        words = extract_words(rng.choice(case["messages"])["text"])
        keywords = rng.sample(words, min(len(words), rng.randint(1, 3)))
        query_terms = [
            term for word in keywords for term in extract_terms(word) if len(term) > 1 or not is_unspaced(term)
        ]
        expression = " AND ".join(f'"{term}"' for term in query_terms)
        relevant_ids = vault.store.fetch_column(_MATCHING_REFS_SQL, [expression]) if expression else []
        if 0 < len(relevant_ids) <= MAX_KEYWORD_QUERY_MATCHES:
            keywords += rng.sample(absent_words, rng.randint(0, 1))  # users also guess words that no record contains
            yield case["questions"][0] | {"text": " ".join(keywords), "messages": relevant_ids, "sessions": []}
