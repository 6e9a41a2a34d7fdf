"""Decide whether a statement plainly replaces another. Only such a pair is superseded without review."""

from itertools import takewhile

from reverie.relations.alignment import Alignment, are_all_numbers, has_any_role
from reverie.relations.parser import Statement
from reverie.relations.rules import can_both_be_true, is_direct_negation
from reverie.relations.tokenizer import Word, is_chinese

_RESIDENCE, _HOST = "single:live in", "single:hosted"
# A name has no known type, so one replaces another only as the value of an attribute that identifies one thing.
_NAME_ATTRIBUTES = (
    _RESIDENCE,
    *("single:work at", "single:named", "single:manager is", "single:owner", "single:call me", "single:url"),
    *("single:email address", "single:region", "single:timezone", "single:default", "single:favourite"),
)
_STATIVE_VERBS = frozenset({"use", "run", "listen"})  # their number is a current setting, not one item of a list
_ADDRESS_SUFFIXES = "市县镇村区路街号"
_MAX_VALUE_WORDS = 5


def is_relocation(alignment: Alignment) -> bool:
    """Whether the old statement gives a residence and the new one says that the same subject has moved."""
    if not alignment.new.has_role("moves") or alignment.has_role_in_either("not", "if", "also", "tool"):
        return False
    subjects, addresses = [], []
    for words in map(_list_frame_words, (alignment.old, alignment.new)):
        index = next((index for index, word in enumerate(words[:-1]) if _RESIDENCE in word.roles), None)
        if index is None:
            return False
        subjects.append([word.key for word in words[:index] if word.key not in ("have", "has", "just")])
        addresses.append(words[index + 1 :])
    old, new = addresses
    if subjects[0] != subjects[1] or {word.key for word in old} <= {word.key for word in new}:
        return False
    if _is_city(old) and (_is_chinese_address(new) or has_any_role(new, "number")):
        return False  # the new address may be in that city
    are_addresses = all(_is_city(side) or _is_proper_name(side) or _is_chinese_address(side) for side in addresses)
    is_uncertain = alignment.has_nested_values or alignment.has_role_in_either("hedge", "former")
    is_question = any(word.key == "?" for word in alignment.new.words)
    return are_addresses and not is_uncertain and not is_question


def find_update_reason(alignment: Alignment) -> str | None:
    """Return the basis if the same attribute of the same subject takes a new value, or the statement is retracted."""
    if alignment.is_transposition and alignment.new.has_role("prefer"):
        basis = "the preference is reversed"
    elif is_direct_negation(alignment) and alignment.has_new_cue("change"):
        basis = "it is retracted"
    elif _is_value_replaced(alignment):
        basis = "a new value for an attribute that takes one"
    else:
        return None
    return None if can_both_be_true(alignment) else basis


def _is_value_replaced(alignment: Alignment) -> bool:
    """Whether the statements are equal word for word, except for change cues and two values of one type."""
    old, new = _list_frame_words(alignment.old), _list_frame_words(alignment.new)
    start = _count_leading_matches(old, new)
    suffix_length = _count_leading_matches(old[start:][::-1], new[start:][::-1])
    old_value, new_value = old[start : len(old) - suffix_length], new[start : len(new) - suffix_length]
    prefix, values = old[:start], old_value + new_value
    if (
        not (old_value and new_value and any(word.weight for word in prefix))
        or max(len(old_value), len(new_value)) > _MAX_VALUE_WORDS
        or any(alignment.distinct_subjects)
        or alignment.has_role_in_either("not", "also", "like", "many", "if")
        or alignment.old.symbols != alignment.new.symbols
        or has_any_role(values, "setting", "person")
    ):
        return False
    is_announced = alignment.new.has_role("change") and not alignment.new.has_role("begins")
    has_attribute = has_any_role(old, "single") and alignment.has_shared_attribute("single")
    if are_all_numbers(old_value, new_value):
        is_stative = has_any_role(prefix, "copula") or any(word.key in _STATIVE_VERBS for word in prefix)
        is_setting = is_stative and (has_attribute or "tool" in prefix[-1].roles)
        return is_announced or is_setting or any(word.roles >= {"single", "verb"} for word in prefix)
    if len(values) == 2 and alignment.has_alternatives("rival", "tool", "region"):
        is_definition = bool(alignment.old.subject) and "copula" in prefix[-1].roles and not suffix_length
        if is_announced:  # "I drink tea" and "I now drink coffee" are compatible
            return has_attribute or is_definition or "link" in prefix[-1].roles or bool(alignment.old.subject)
        if has_any_role(values, "tool"):
            return has_attribute or is_definition
        return has_attribute and not has_any_role(prefix, _HOST)  # "runs on Mondays" names no host
    if not has_any_role(prefix, *_NAME_ATTRIBUTES) or has_any_role(values, "tool") or suffix_length:
        return False
    return is_announced and _is_proper_name(old_value) and _is_proper_name(new_value)


def _count_leading_matches(old: list[Word], new: list[Word]) -> int:
    return sum(takewhile(bool, (first.key == second.key for first, second in zip(old, new, strict=False))))


def _list_frame_words(statement: Statement) -> list[Word]:
    """Return the words without those that only announce a change, such as "now"."""
    return [
        word
        for word in statement.words
        if (word.weight or word.roles.isdisjoint({"change", "done", "stop"}))
        and word.key not in ("the", "的", "i", "我")
    ]


def _is_proper_name(words: list[Word]) -> bool:
    """A street number may be part of the name."""
    return not are_all_numbers(words) and all(word.is_capitalized or word.roles & {"name", "number"} for word in words)


def _is_chinese_address(words: list[Word]) -> bool:
    return not has_any_role(words, "link", "stop") and words[-1].form[-1] in _ADDRESS_SUFFIXES


def _is_city(words: list[Word]) -> bool:
    return len(words) == 1 and "rival" in words[0].roles and (words[0].is_capitalized or is_chinese(words[0].form))
