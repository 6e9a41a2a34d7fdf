"""Classify a memory against its candidates. Every function here is pure."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from reverie.memories.validity import get_effective_time
from reverie.relations.classifier import Classification, classify_pair
from reverie.relations.parser import MAX_STATEMENT_CHARS
from reverie.types import Memory


class ClassifiedPair(NamedTuple):
    earlier: Memory
    later: Memory
    classification: Classification


def classify_pairs(
    memory: Memory, candidates: Iterable[Memory], similarities: Mapping[str, float]
) -> list[ClassifiedPair]:
    """Return the pairs that need an action, the most probable conflict first.

    A candidate whose id is not in `similarities` is classified by its text only.
    """
    pairs = []
    for candidate in {other.id: other for other in candidates if other.id != memory.id}.values():
        earlier, later = sort_chronologically(candidate, memory)
        if is_comparable(candidate) and _can_conflict(earlier, later):
            classification = classify_pair(earlier.text, later.text, similarities.get(candidate.id))
            # Files are maintained side by side and resemble each other, so only a certain conflict counts.
            is_guess_between_files = (
                classification.confidence < 1 and "file" in earlier.detail and "file" in later.detail
            )
            if classification.action == "merge" or (
                classification.action != "keep_both" and not is_guess_between_files
            ):
                pairs.append(ClassifiedPair(earlier, later, classification))
    return sorted(pairs, key=lambda pair: -pair.classification.confidence)


def is_comparable(memory: Memory) -> bool:
    return not memory.pinned and memory.kind != "summary" and len(memory.text) <= MAX_STATEMENT_CHARS


def has_same_conditions(first: Memory, second: Memory) -> bool:
    return first.detail.get("when") == second.detail.get("when") and set(first.detail.get("paths", ())) == set(
        second.detail.get("paths", ())
    )


def sort_chronologically(*sides: Memory) -> list[Memory]:
    return sorted(sides, key=lambda side: (get_effective_time(side), side.recorded_at))


def _can_conflict(earlier: Memory, later: Memory) -> bool:
    """A key, different conditions, one source file or disjoint validity intervals rule out a conflict."""
    return (
        not later.key
        and has_same_conditions(earlier, later)
        and not _are_from_one_file(earlier, later)
        and (earlier.valid_to is None or earlier.valid_to > get_effective_time(later))
    )


def _are_from_one_file(first: Memory, second: Memory) -> bool:
    """The statements of one file hold together: the importer retires those that the file no longer has."""
    first_files, second_files = ({side.detail.get("file"), *side.detail.get("also", ())} for side in (first, second))
    return first.origin == second.origin == "import" and bool((first_files & second_files) - {None})
