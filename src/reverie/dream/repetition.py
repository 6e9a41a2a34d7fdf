"""Find, by embeddings, the instructions that the person has given in several conversations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

from reverie import dream, inference
from reverie.config import Settings
from reverie.dream.rule_detection import score_rule_likelihood
from reverie.dream.signals import detect_signals
from reverie.dream.turn_index import MAX_INDEXED_TURNS, TurnIndex
from reverie.dream.types import Evidence
from reverie.dream.utterances import count_words, is_role_prompt, split_sentences
from reverie.storage.messages import list_recent_turns
from reverie.text.synonyms import extract_concepts
from reverie.types import StoredMessage

if TYPE_CHECKING:
    from reverie.storage.store import Store

# From a grid search on the development histories with the default embedder; benchmarks/learner.py cross-validates it.
MIN_COSINE = 0.79
MIN_CONVERSATIONS = 3
MIN_INSTRUCTION_SCORE = 0.75  # on the scale of `score_rule_likelihood`
# These bound the text that is embedded; chosen by inspection.
MAX_TURN_CHARS = 600
_MIN_SENTENCE_WORDS, _MAX_SENTENCE_WORDS = 4, 32
_MIN_NEIGHBOR_COVERAGE = 0.2
_MAX_NEIGHBORS = 20
_MAX_EMBEDDED_SENTENCES = 1_500
_ONE_OFF_SIGNALS = {"report", "question", "temporary", "hedge", "demonstrative"}
_MIN_CONCEPTS = 2  # "we should do that" means nothing outside its conversation


@dataclass
class Instruction:
    """A sentence that is worded as an instruction, and the sentences of other turns that may say the same."""

    evidence: Evidence
    sentence: str
    score: float
    neighbors: list[tuple[StoredMessage, str]]

    def count_conversations(self) -> int:
        return len({self.evidence.session, *(turn.session for turn, _ in self.neighbors)})


def find_repeated_instructions(store: Store, settings: Settings, evidence: Sequence[Evidence]) -> list[Instruction]:
    """Return disjoint clusters, each around a sentence of `evidence`. Without the embedder there are none."""
    instructions = _list_instructions(store, evidence)
    embedder = inference.loader.load_embedder_if_available(settings) if instructions else None
    if embedder is None:
        return []
    sentences = dict.fromkeys(chain.from_iterable(map(_list_sentences, instructions)))
    turn_ids = {turn.id for instruction in instructions for turn, _ in instruction.neighbors}
    vectors = dream.sentence_vectors.embed_sentences(store, embedder, sentences, turn_ids)
    for instruction in instructions:
        vector = vectors[instruction.sentence]
        instruction.neighbors = [pair for pair in instruction.neighbors if vectors[pair[1]] @ vector >= MIN_COSINE]
    instructions.sort(key=lambda candidate: candidate.score + math.log2(candidate.count_conversations()), reverse=True)
    clusters, assigned = [], set[tuple[str, str]]()
    for instruction in instructions:
        instruction.neighbors = [
            (turn, text) for turn, text in instruction.neighbors if (turn.id, text) not in assigned
        ]
        key = instruction.evidence.id, instruction.sentence
        if key not in assigned and instruction.count_conversations() >= MIN_CONVERSATIONS:
            clusters.append(instruction)
            assigned |= {key, *((turn.id, text) for turn, text in instruction.neighbors)}
    return clusters


def _list_instructions(store: Store, evidence: Sequence[Evidence]) -> list[Instruction]:
    """Return the instructions whose words recur in enough conversations, until there is enough text to embed."""
    instructions, sentences = [], set[str]()
    indices: dict[str | None, TurnIndex] = {}
    sentences_by_turn: dict[str, list[str]] = {}
    for item in evidence:
        for sentence in _split_turn(item.text):
            likelihood = score_rule_likelihood(sentence)
            if likelihood.score < MIN_INSTRUCTION_SCORE or likelihood.signals & _ONE_OFF_SIGNALS:
                continue
            if len(extract_concepts(sentence)) < _MIN_CONCEPTS:
                continue
            if item.scope not in indices:
                turns = list_recent_turns(store, [item.scope or ""], MAX_INDEXED_TURNS)
                indices[item.scope] = TurnIndex(turn for turn in turns if len(turn.text) <= MAX_TURN_CHARS)
            instruction = Instruction(item, sentence, likelihood.score, [])
            for turn in indices[item.scope].list_matches(sentence, _MIN_NEIGHBOR_COVERAGE)[:_MAX_NEIGHBORS]:
                if turn.id not in sentences_by_turn:
                    sentences_by_turn[turn.id] = [
                        text for text in _split_turn(turn.text) if "report" not in detect_signals(text)
                    ]
                instruction.neighbors += [(turn, text) for text in sentences_by_turn[turn.id] if turn.id != item.id]
            if instruction.count_conversations() >= MIN_CONVERSATIONS:
                instructions.append(instruction)
                sentences.update(_list_sentences(instruction))
        if len(sentences) >= _MAX_EMBEDDED_SENTENCES:
            break
    return instructions


def _split_turn(text: str) -> list[str]:
    """A link ties a sentence to one task, and dominates its embedding."""
    if len(text) > MAX_TURN_CHARS or is_role_prompt(text):
        return []
    return [
        sentence
        for sentence in split_sentences(text)
        if _MIN_SENTENCE_WORDS <= count_words(sentence) <= _MAX_SENTENCE_WORDS and "://" not in sentence
    ]


def _list_sentences(instruction: Instruction) -> list[str]:
    return [instruction.sentence, *(text for _, text in instruction.neighbors)]
