"""The learner "local", which uses no language model. It proposes what is stated outright or repeated, as quoted."""

import re

from reverie.dream.code_detection import find_executable_code
from reverie.dream.repetition import Instruction
from reverie.dream.restatements import RuleIndex
from reverie.dream.rule_detection import (
    HIGH_CONFIDENCE_SCORE,
    MIN_CANDIDATE_SCORE,
    RuleLikelihood,
    estimate_confidence,
    score_rule_likelihood,
)
from reverie.dream.signals import detect_signals
from reverie.dream.statements import find_statement_kind
from reverie.dream.tool_outcomes import COMMAND_PREFIX, find_retried_command
from reverie.dream.types import Brief, Evidence
from reverie.dream.utterances import count_words, is_role_prompt, split_sentences
from reverie.relations.classifier import classify_pair
from reverie.text.characters import contains_han
from reverie.text.synonyms import compute_concept_coverage, extract_concepts
from reverie.types import Memory, Proposal

# Limits, thresholds and confidences; chosen by inspection.
MAX_PROPOSAL_CHARS = 600
MAX_STATEMENT_TURN_CHARS = 500
MAX_RULE_WORDS = 32
_RESTATEMENT_CONFIDENCE = 0.7
_REPETITION_CONFIDENCE = 0.4  # the wording is one turn's, so it often needs an edit
_LESSON_CONFIDENCE = 0.75
_STATEMENT_CONFIDENCE = 0.8
_MIN_SAME_QUOTE_COVERAGE = 0.7

# A rule needs one of these; otherwise "don't stay up late" would qualify.
_WORK_SIGNALS = {"persistence", "work_method", "engineering_topic"}
_INSTRUCTION_SIGNALS = {"persistence", "prohibition", "work_method", "contrast"}
_LEADING_FILLER_PATTERN = re.compile(
    r"^(?:(?:and|but|so|also|oh|ok|okay|alright|yes|yeah|yep|nah|well|hmm+|then|please|pls|btw|actually|instead|again"
    r"|let'?s|from now on|going forward|remember that|(?:can|could) (?:we|you))\b[\s,.:!-]+"
    r"|no[,.!]\s*|(?:[停嗯哦行]|好的?|对了|请?记住)[，。：:])+",
    re.IGNORECASE,
)
_TRAILING_FILLER_PATTERN = re.compile(
    r"(?:[\s,]+(?:please|thanks|thank you|(?:as )?i(?:'ve)? (?:told you|said)(?: (?:that|this|before|already))*)\b"
    r"|\s*:\)|[\s.:!?。：！？])+$",
    re.IGNORECASE,
)
_ALL_PROJECTS_PATTERN = re.compile(
    r"\b(?:all|any|every) (?:of )?(?:my |our )?(?:projects?|repos?)\b|(?:所有|任何|每个)(?:项目|仓库)", re.I
)
_UNCERTAINTY_SIGNALS = {"question", "question_mark", "temporary", "hedge", "report"}
_UNKNOWN_COMMAND_PATTERN = re.compile(
    r"^.*(?:command not found|not recognized|no module named|unknown (?:option|flag|command)|unrecognized \w+).*$",
    re.IGNORECASE | re.MULTILINE,
)


def propose_memories(brief: Brief, repeated_instructions: list[Instruction]) -> list[Proposal]:
    rule_index = RuleIndex(brief.known)
    proposals: dict[str, Proposal | None] = {}  # by evidence id
    for evidence in brief.evidence:
        if evidence.kind == "failure":
            proposals[evidence.id] = _propose_lesson(evidence)
        elif evidence.kind != "report" and not is_role_prompt(evidence.text):
            proposal = _propose_from_turn(evidence, rule_index)
            if proposal and not _is_already_quoted(proposal, evidence.id, brief.known):
                proposals[evidence.id] = proposal
    memories_by_turn = {anchor.record: memory for memory in brief.known for anchor in memory.anchors}
    repeated_proposals = []
    for instruction in repeated_instructions:
        turn_ids = [instruction.evidence.id, *(turn.id for turn, _ in instruction.neighbors)]
        memory = next((memories_by_turn[id] for id in turn_ids if id in memories_by_turn), None)
        if stated := next((proposal for id in turn_ids if (proposal := proposals.get(id))), None):
            stated.repeats = [*stated.repeats, *turn_ids]
        elif memory is None or _accepts_vote(memory, instruction.sentence):
            repeated_proposals.append(_propose_from_repetition(instruction, turn_ids, memory))
    return [
        proposal
        for proposal in (*proposals.values(), *repeated_proposals)
        if proposal and len(proposal.text) <= MAX_PROPOSAL_CHARS and not find_executable_code(proposal.text)
    ]


def _is_already_quoted(proposal: Proposal, turn_id: str, known: list[Memory]) -> bool:
    """Return whether a memory has the same passage as its anchor, as when the agent stored it in other words."""
    quotes = [quote for _, quote in proposal.anchors]
    return proposal.op == "add" and any(
        compute_concept_coverage(passage, by=anchor.quote) >= _MIN_SAME_QUOTE_COVERAGE
        and compute_concept_coverage(anchor.quote, by=passage) >= _MIN_SAME_QUOTE_COVERAGE
        for memory in known
        for anchor in memory.anchors
        if anchor.record == turn_id and anchor.quote
        for passage in (" ".join(quotes), *quotes)
    )


def _accepts_vote(memory: Memory, sentence: str) -> bool:
    return memory.status != "rejected" and not classify_pair(memory.text, sentence).conflicts


def _propose_from_repetition(instruction: Instruction, turn_ids: list[str], memory: Memory | None) -> Proposal:
    """`memory` is a known one that quotes a turn of the same cluster."""
    anchors = [(instruction.evidence.id, instruction.sentence)]
    if memory:
        return Proposal("upvote", memory.kind, "", _REPETITION_CONFIDENCE, anchors, [memory.id], repeats=turn_ids)
    text = _normalize_sentence(instruction.sentence)
    return Proposal("add", "rule", text, _REPETITION_CONFIDENCE, anchors, repeats=turn_ids)


def _propose_from_turn(evidence: Evidence, rule_index: RuleIndex) -> Proposal | None:
    if evidence.score < MIN_CANDIDATE_SCORE:
        return _propose_statement(evidence)
    likelihood = score_rule_likelihood(evidence.text)
    if rule := rule_index.find_restated_rule(likelihood, evidence.scope):
        return _propose_rule_update(evidence, likelihood, rule)
    if likelihood.score >= HIGH_CONFIDENCE_SCORE and likelihood.signals & _WORK_SIGNALS:
        text = _normalize_sentence(likelihood.key_sentence)
        if count_words(text) <= MAX_RULE_WORDS and extract_concepts(text):
            return _propose_rule(evidence, likelihood)
    return _propose_statement(evidence)


def _propose_rule_update(evidence: Evidence, likelihood: RuleLikelihood, rule: Memory) -> Proposal | None:
    """Upvote `rule` if the turn agrees with it; supersede it if a high-confidence turn conflicts with it."""
    if evidence.time <= rule.observed_at:
        return None
    text, anchors = _normalize_sentence(likelihood.key_sentence), [(evidence.id, likelihood.key_sentence)]
    if not classify_pair(rule.text, text).conflicts:
        return Proposal("upvote", rule.kind, "", _RESTATEMENT_CONFIDENCE, anchors, [rule.id])
    if likelihood.score >= HIGH_CONFIDENCE_SCORE and rule.origin != "import":
        return Proposal("supersede", "rule", text, _RESTATEMENT_CONFIDENCE, anchors, [rule.id])
    return None


def _propose_rule(evidence: Evidence, likelihood: RuleLikelihood) -> Proposal:
    sentences = _select_rule_sentences(likelihood.key_sentence, evidence.text)
    text = " ".join(map(_normalize_sentence, sentences))
    anchors = [(evidence.id, sentence) for sentence in sentences]
    return Proposal("add", "rule", text, estimate_confidence(likelihood.score), anchors, everywhere=_is_global(text))


def _select_rule_sentences(key_sentence: str, turn_text: str) -> list[str]:
    """Include adjacent instructions: a prohibition and its alternative are often two short sentences."""
    sentences = split_sentences(turn_text)
    if key_sentence not in sentences:
        return [key_sentence]
    index = sentences.index(key_sentence)
    window = sentences[max(index - 1, 0) : index + 2]
    return [sentence for sentence in window if sentence == key_sentence or _is_short_instruction(sentence)]


def _is_short_instruction(sentence: str) -> bool:
    signals = detect_signals(sentence)
    is_instruction = bool(signals & _INSTRUCTION_SIGNALS) and not signals & _UNCERTAINTY_SIGNALS
    return is_instruction and count_words(sentence) <= MAX_RULE_WORDS / 2


def _is_global(text: str) -> bool:
    return _ALL_PROJECTS_PATTERN.search(text) is not None


def _propose_statement(evidence: Evidence) -> Proposal | None:
    """Propose the first sentence of a short turn that plainly states a decision, preference or fact."""
    if len(evidence.text) > MAX_STATEMENT_TURN_CHARS:
        return None
    for sentence in split_sentences(evidence.text):
        text = _normalize_sentence(sentence)
        if kind := find_statement_kind(sentence) or find_statement_kind(_LEADING_FILLER_PATTERN.sub("", sentence)):
            anchors = [(evidence.id, sentence)]
            return Proposal("add", kind, text, _STATEMENT_CONFIDENCE, anchors, everywhere=_is_global(text))
    return None


def _propose_lesson(evidence: Evidence) -> Proposal | None:
    """Handle the one failure whose cause needs no interpretation: an unknown command, then a similar one succeeding."""
    failed_command, _, output = evidence.text.partition("\n")
    error_match = _UNKNOWN_COMMAND_PATTERN.search(output)
    if not error_match or not evidence.context:
        return None
    success = evidence.context[-1]
    retried_command = find_retried_command(failed_command, success.text)
    if retried_command is None or retried_command == failed_command:
        return None
    error_line = error_match.group().strip()
    text = (
        f"`{failed_command.removeprefix(COMMAND_PREFIX)}` failed ({error_line}); "
        f"`{retried_command.removeprefix(COMMAND_PREFIX)}` worked."
    )
    anchors = [(evidence.id, error_line), (success.id, retried_command)]
    return Proposal("add", "lesson", text, _LESSON_CONFIDENCE, anchors)


def _normalize_sentence(sentence: str) -> str:
    """Remove filler words and fix the punctuation: "oh, can we not push please?" becomes "Do not push."."""
    text = _TRAILING_FILLER_PATTERN.sub("", _LEADING_FILLER_PATTERN.sub("", sentence))
    text = re.sub(r"^not ", "do not ", text, flags=re.IGNORECASE)
    if contains_han(text):
        return text + "。"
    first_word = text.partition(" ")[0].rstrip(",").replace("'", "")
    if first_word.isalpha():  # an identifier or a path keeps its case
        text = text[:1].upper() + text[1:]
    return text + "."
