"""Rules on an aligned pair: when both statements are compatible, may be, or contradict each other."""

import re
from collections.abc import Callable
from typing import Literal

from reverie.relations.alignment import Alignment, are_all_numbers, has_any_role
from reverie.relations.tokenizer import is_chinese

CompatibleRelation = Literal["unrelated", "scope_difference", "precision_difference", "duplicate"]
_LEXICON_ROLES = ("verb", "single", "many", "fixed", "rival", "tool", "prefer", "participle", "number")
_AMOUNT_PATTERN = re.compile(r"[0-9]{1,12}(\.[0-9]+)?")
# Chosen by inspection.
_MIN_IMPLICIT_SUBJECT_OVERLAP = 0.4
_MIN_TEMPLATE_OVERLAP = 0.3
_MAX_ROUNDING_RATIO = 1.1
_CONVERSION_TOLERANCE = 0.02
_UNIT_CONVERSION_FACTORS = (1.61, 2, 2.2, 2.54, 4.3, 7, 12, 24, 30, 60, 100, 365, 1000, 1024, 3600)


def find_compatibility_reason(alignment: Alignment) -> tuple[CompatibleRelation, str] | None:
    """Return the relation and basis if a rule shows that both can be true. Different sources are exempt."""
    if not alignment.old.content_words or not alignment.new.content_words:
        return "unrelated", "nothing to compare"
    sources = alignment.old.source, alignment.new.source
    if sources[0] != sources[1] and (None not in sources or not alignment.is_parallel):
        return None
    return next(((relation, basis) for relation, basis, applies in _COMPATIBILITY_RULES if applies(alignment)), None)


def _has_different_labels(alignment: Alignment) -> bool:
    return alignment.labels_differ


def _has_different_settings(alignment: Alignment) -> bool:
    return alignment.has_alternatives("setting") and not alignment.new.has_role("change", "prefer")


def _has_different_subjects(alignment: Alignment) -> bool:
    is_aligned = alignment.is_parallel and not alignment.has_new_cue("change")
    has_distinct_names = all(alignment.distinct_subjects) and (is_aligned or alignment.people_differ)
    has_distinct_names |= (
        alignment.is_parallel and alignment.people_differ and not (alignment.old.subject and alignment.new.subject)
    )
    return not alignment.is_ownership_transfer and (
        has_distinct_names or (is_aligned and _has_different_implicit_subjects(alignment) and not alignment.is_negated)
    )


def _has_different_implicit_subjects(alignment: Alignment) -> bool:
    """Whether one template starts with two different things, although no verb marks them as the subject."""
    if (
        not alignment.substitutions
        or alignment.old.subject
        or alignment.new.subject
        or alignment.has_role_in_either("self")
    ):
        return False
    index, old_words, new_words = alignment.substitutions[0]
    return (
        index == 0
        and not has_any_role(old_words + new_words, *_LEXICON_ROLES)
        and alignment.overlap >= _MIN_IMPLICIT_SUBJECT_OVERLAP
    )


def _has_different_attributes(alignment: Alignment) -> bool:
    different = alignment.attributes_differ and alignment.only_subject_shared
    return (
        different
        and not alignment.has_alternatives("tool")
        and not alignment.has_role_in_either("not", "change", "prefer", "absolute")
    )


def _has_different_purposes(alignment: Alignment) -> bool:
    return alignment.purposes_differ and alignment.is_parallel and not alignment.has_new_cue("change")


def _has_cumulative_values(alignment: Alignment) -> bool:
    both_like = alignment.old.has_role("like") and alignment.new.has_role("like")
    is_list_attribute = (
        alignment.has_shared_attribute("many")
        and alignment.template_slot_count == 1
        and not alignment.has_role_in_either("single", "fixed", "number", "absolute")
    )
    has_several_duties = (
        alignment.both_state_ownership
        and alignment.is_value_substitution
        and not has_any_role(alignment.old.subject, "single")
    )
    has_several_possessions = (
        "many:own" in alignment.old.roles & alignment.new.roles
        and alignment.template_slot_count == 1
        and alignment.has_distinct_words("name")
    )
    if alignment.has_new_cue("adds") and not alignment.has_role_in_either("not", "absolute"):
        return True
    has_several_values = (
        both_like
        or is_list_attribute
        or has_several_possessions
        or has_several_duties
        or alignment.is_verb_substitution
    )
    return has_several_values and not alignment.has_role_in_either("not", "change", "prefer", "over")


def _has_cumulative_negations(alignment: Alignment) -> bool:
    """Negating one value is compatible with negating another."""
    are_all_negated = all(
        word.key in side.negated_keys for side in (alignment.old, alignment.new) for word in side.content_words
    )
    return (
        are_all_negated
        and alignment.template_slot_count == 1
        and not alignment.has_alternatives("rival")
        and not alignment.has_role_in_either("number", "change")
    )


def _is_multi_slot_template(alignment: Alignment) -> bool:
    """Several differing slots mean two facts, except for the person's own job or home, where they change together."""
    is_personal_attribute = not alignment.old.subject and (
        alignment.has_shared_attribute("single") or alignment.old.words[0].key == "在"
    )
    has_several_slots = (
        alignment.template_slot_count > 1
        and bool(alignment.shared_keys)
        and not are_all_numbers(alignment.old_only, alignment.new_only)
    )
    has_several_values = has_several_slots or (
        len(alignment.substitutions) > 1 and alignment.overlap >= _MIN_TEMPLATE_OVERLAP
    )
    return (
        has_several_values
        and not is_personal_attribute
        and not alignment.has_new_cue("change", "prefer")
        and not alignment.is_negated
    )


def _has_one_former_value(alignment: Alignment) -> bool:
    return (
        alignment.old.has_role("former") != alignment.new.has_role("former")
        and alignment.is_value_substitution
        and not alignment.has_role_in_either("absolute")
    )


def _has_nested_versions(alignment: Alignment) -> bool:
    return (
        alignment.has_nested_values
        and are_all_numbers(alignment.old_only, alignment.new_only)
        and len(alignment.old_only + alignment.new_only) == 2
    )


def _is_synonymous(alignment: Alignment) -> bool:
    has_same_cues = all(
        alignment.old.has_role(cue) == alignment.new.has_role(cue) for cue in ("not", "change", "prefer", "absolute")
    )
    return (
        alignment.gaps == []
        and has_same_cues
        and not alignment.is_negated
        and alignment.old.symbols == alignment.new.symbols
    )


# The basis strings are stored in decision notes.
_COMPATIBILITY_RULES: tuple[tuple[CompatibleRelation, str, Callable[[Alignment], bool]], ...] = (
    ("unrelated", "different numbers name different things", _has_different_labels),
    ("scope_difference", "different settings", _has_different_settings),
    ("unrelated", "different subjects", _has_different_subjects),
    ("unrelated", "different attributes", _has_different_attributes),
    ("scope_difference", "different purposes", _has_different_purposes),
    ("unrelated", "both can be so at once", _has_cumulative_values),
    ("unrelated", "each rules out something else", _has_cumulative_negations),
    ("unrelated", "one frame, filled differently in several places", _is_multi_slot_template),
    ("unrelated", "one tells of the past", _has_one_former_value),
    ("precision_difference", "one version lies within the other", _has_nested_versions),
    ("duplicate", "the same in other words", _is_synonymous),
)


def is_announced_substitution(alignment: Alignment) -> bool:
    """Whether the new statement has a change cue and repeats the old one with one substitution."""
    return alignment.has_new_cue("change") and alignment.is_parallel and len(alignment.substitutions) == 1


def has_competing_values(alignment: Alignment) -> bool:
    """Whether both may set one single-valued attribute, where words alone cannot show it.

    Either they select two tools of one family with no qualifier, or they name the attribute in two languages.
    """
    old, new = alignment.old, alignment.new
    if alignment.has_alternatives("tool") and not (old.subject or new.subject):
        is_qualified = alignment.has_distinct_qualifier(old) or alignment.has_distinct_qualifier(new)
        return "use" in alignment.shared_keys and alignment.has_role_in_either("single") and not is_qualified
    has_attribute = alignment.has_shared_attribute("single") and has_any_role(old.subject, "single")
    # A Latin word in the Chinese statement is a name or a value, which a translation would repeat.
    has_untranslated_value = any(
        any(is_chinese(word.form) for word in words) and any(word.form.isascii() for word in words)
        for words in (alignment.old_only, alignment.new_only)
    )
    return alignment.languages_differ and has_attribute and has_untranslated_value


def is_direct_negation(alignment: Alignment) -> bool:
    """Whether the statements are equal except for a negation."""
    old, new = alignment.old, alignment.new
    if (
        not alignment.is_negated
        or old.has_role("not") == new.has_role("not")
        or old.has_role("past") != new.has_role("past")
    ):
        return False
    return [word.form for word in old.content_words] == [
        word.form for word in new.content_words
    ] and not alignment.has_role_in_either("if", "over", "prefer")


def can_both_be_true(alignment: Alignment) -> bool:
    """Whether both may be true, or recency cannot decide between them. Such a pair is at most flagged."""
    old, new = alignment.old, alignment.new
    has_several_values = (
        alignment.has_shared_attribute("many")
        and not alignment.has_shared_attribute("single")
        and not alignment.is_negated
    )
    unconditional_signals = (
        old.source is not None or new.source is not None,
        new.has_role("hedge") or alignment.has_role_in_either("former"),
        any(word.key == "?" for word in old.words + new.words),
        alignment.has_shared_attribute("fixed") or alignment.both_are_past_events,
        _can_be_same_amount(alignment),
        alignment.has_nested_values or alignment.has_alternatives("setting") or _can_be_other_entity(alignment),
        bool(old.negated_keys & new.negated_keys) and not alignment.is_negated and not alignment.substitutions,
        has_several_values and not new.has_role("prefer"),
    )
    signals_without_change_cue = (
        new.has_role("also"),
        bool(old.subject) and alignment.has_distinct_words("platform"),  # a program may run on several
        "many:own" in old.roles & new.roles and not alignment.is_negated,
        alignment.purposes_differ or old.has_role("if") != new.has_role("if"),
        max(len(alignment.substitutions), alignment.template_slot_count) > 1 and alignment.circumstances_differ,
        bool(alignment.substitutions)
        and alignment.has_distinct_qualifier(old)
        and alignment.has_distinct_qualifier(new)
        and not alignment.is_value_substitution,
    )
    return any(unconditional_signals) or (any(signals_without_change_cue) and not new.has_role("change"))


def _can_be_same_amount(alignment: Alignment) -> bool:
    """Whether two numbers may be one amount, rounded or in different units: "2 minutes", "120 seconds"."""
    old, new = (
        [float(word.key) for word in distinct_words if _AMOUNT_PATTERN.fullmatch(word.key)]
        for distinct_words in (alignment.old_only, alignment.new_only)
    )
    ratios = [
        max(old_amount, new_amount) / min(old_amount, new_amount)
        for old_amount in old
        for new_amount in new
        if old_amount and new_amount
    ]
    if alignment.has_role_in_either("vague") and any(ratio < _MAX_ROUNDING_RATIO for ratio in ratios):
        return True
    return alignment.has_alternatives("unit") and any(
        abs(ratio / factor - 1) < _CONVERSION_TOLERANCE for ratio in ratios for factor in _UNIT_CONVERSION_FACTORS
    )


def _can_be_other_entity(alignment: Alignment) -> bool:
    """Whether an unshared subject word suggests a different entity, which can have its own value."""
    distinct_words = [word for subject in alignment.distinct_subjects for word in subject]
    has_different_values = (
        alignment.has_alternatives("rival", "tool", "region")
        or alignment.has_distinct_words("number")
        or alignment.has_distinct_words("name")
    )
    return has_any_role(distinct_words, "person", "name", "code", "setting") or (
        has_different_values and _has_restricted_subject(alignment)
    )


def _has_restricted_subject(alignment: Alignment) -> bool:
    """Whether one subject has an extra modifier: "the API" and "the billing API"."""
    distinct_words = any(
        word.roles.isdisjoint({"single", "tool", "rival"})
        for subject in alignment.distinct_subjects
        for word in subject
    )
    return (
        distinct_words
        and alignment.is_parallel
        and (len(alignment.substitutions) == 1 or not (alignment.old.subject and alignment.new.subject))
    )
