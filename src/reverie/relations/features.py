"""The network's input features. Their names and order are those in weights.json: after a change, refit with
training/fit_relations.py.
"""

from itertools import pairwise
from math import log

from reverie.relations.alignment import Alignment, has_any_role, sum_weights
from reverie.relations.parser import Statement
from reverie.relations.tokenizer import is_chinese


def compute_features(alignment: Alignment) -> dict[str, float]:
    old, new = alignment.old, alignment.new
    old_only_weight, new_only_weight = sum_weights(alignment.old_only), sum_weights(alignment.new_only)
    subject_old, subject_new = alignment.distinct_subjects
    has_one_substitution = len(alignment.substitutions) == 1
    flipped_keys = (old.negated_keys ^ new.negated_keys) & alignment.shared_keys
    return {
        "overlap": alignment.overlap,
        "common": min(alignment.shared_weight, 5) / 5,
        "most_contained": alignment.shared_weight
        / max(alignment.shared_weight + min(old_only_weight, new_only_weight), 1),
        "least_own": min(old_only_weight, new_only_weight, 5) / 5,
        "lopsided": min(abs(log((old_only_weight + 1) / (new_only_weight + 1))), 1.5),
        "extension": not old_only_weight or not new_only_weight,
        "reordered": alignment.gaps is None,
        "one_swap": has_one_substitution and alignment.shared_weight > 0,
        "last_swap": has_one_substitution
        and alignment.shared_weight > 0
        and alignment.substitutions[0][0] > 0
        and len(alignment.gaps or ()) == 1,
        "several_swaps": len(alignment.substitutions) > 1,
        "opens_alike": bool(old.content_words and new.content_words)
        and old.content_words[0].key == new.content_words[0].key,
        "two_scripts": alignment.languages_differ,
        "chinese": not alignment.languages_differ and any(is_chinese(word.form) for word in old.words),
        "same_subject": bool(old.subject and new.subject) and not subject_old and not subject_new,
        "no_subject": not old.subject and not new.subject,
        "one_subject_differs": bool(subject_old) != bool(subject_new),
        "subjects_differ": bool(subject_old and subject_new),
        "people_differ": alignment.people_differ,
        "single": alignment.has_shared_attribute("single"),
        "fixed": alignment.has_shared_attribute("fixed"),
        "many": alignment.has_shared_attribute("many"),
        "single_either": old.has_role("single") or new.has_role("single"),
        "fixed_either": old.has_role("fixed") or new.has_role("fixed"),
        "attributes_differ": alignment.attributes_differ,
        "rival_values": alignment.has_alternatives("rival", "region"),
        "rival_tools": alignment.has_alternatives("tool"),
        "other_tools": alignment.has_distinct_words("tool") and not alignment.has_alternatives("tool"),
        "rival_settings": alignment.has_alternatives("setting"),
        "own_settings": (has_any_role(alignment.old_only, "setting") + has_any_role(alignment.new_only, "setting")) / 2,
        "conditions": (old.has_role("if") + new.has_role("if")) / 2,
        "own_phrases": (alignment.has_distinct_qualifier(old) + alignment.has_distinct_qualifier(new)) / 2,
        "both_reported": old.source is not None and new.source is not None and old.source != new.source,
        "one_reported": (old.source is None) != (new.source is None),
        "same_source": old.source is not None and old.source == new.source,
        "documents": (has_any_role(old.words, "source") + has_any_role(new.words, "source")) / 2,
        "one_negated": old.has_role("not") != new.has_role("not"),
        "both_negated": old.has_role("not") and new.has_role("not"),
        "reversed": alignment.is_negated,
        "reversed_share": sum(old.weights[key] for key in flipped_keys) / max(alignment.shared_weight, 1),
        "new_denies": bool(flipped_keys & new.negated_keys),
        "change": new.has_role("change") and not old.has_role("change"),
        "old_change": old.has_role("change"),
        "addition": new.has_role("also"),
        "hedged": old.has_role("hedge") or new.has_role("hedge"),
        "vague": old.has_role("vague") != new.has_role("vague"),
        "absolute": old.has_role("absolute") or new.has_role("absolute"),
        "old_past": old.has_role("past", "former"),
        "new_past": new.has_role("past", "former"),
        "new_done": new.has_role("done", "participle") and not old.has_role("done", "participle"),
        "old_prefers": old.has_role("prefer"),
        "new_prefers": new.has_role("prefer"),
        "old_likes": old.has_role("like"),
        "both_like": old.has_role("like") and new.has_role("like"),
        "both_copulas": old.has_role("copula") and new.has_role("copula"),
        "numbers_differ": alignment.has_distinct_words("number"),
        "number_swapped": any(
            has_any_role(old_words, "number") and has_any_role(new_words, "number")
            for _, old_words, new_words in alignment.substitutions
        ),
        "purposes_differ": alignment.purposes_differ,
        "places_differ": alignment.circumstances_differ,
        "two_events": alignment.both_are_past_events,
        "new_longer": max(min(log((new_only_weight + 1) / (old_only_weight + 1)), 1.5), 0),
        "wordy": max(min(sum_weights(old.content_words), sum_weights(new.content_words), 12) - 5, 0) / 4,
        "unlinked": not alignment.has_shared_topic,
        "one_blank": alignment.template_slot_count == 1,
        "several_blanks": alignment.template_slot_count > 1,
        "verb_swapped": alignment.is_verb_substitution,
        "nothing_shared": not alignment.shared_keys,
        "only_subject_shared": alignment.only_subject_shared,
        "only_name_shared": alignment.only_subject_shared
        and all(word.roles <= {"name"} for word in old.subject)
        and sum_weights(old.subject) <= 1,
        "handed_over": alignment.is_ownership_transfer,
        "nested": alignment.has_nested_values,
        "same_unit": bool(_get_unit_keys(old, alignment.shared_keys) & _get_unit_keys(new, alignment.shared_keys)),
        "value_swapped": alignment.is_value_substitution,
        "slot_refilled": alignment.has_shared_attribute("single")
        and min(old_only_weight, new_only_weight) > 0
        and not any(alignment.distinct_subjects),
        "rivals_alone": alignment.has_alternatives("rival", "tool", "region") and not any(alignment.distinct_subjects),
        "events_differ": alignment.has_alternatives("rival")
        and old.has_role("past", "done")
        and new.has_role("past", "done"),
        "commands": (_is_imperative(old) + _is_imperative(new)) / 2,
        "number_shared": bool(old.get_keys("number") & new.get_keys("number") - {"1"}),
        "number_one_side": has_any_role(alignment.old_only, "number") != has_any_role(alignment.new_only, "number"),
        "names_differ": alignment.has_distinct_words("name"),
        "name_shared": bool((old.get_keys("name") | old.get_keys("tool")) & alignment.shared_keys),
        "name_one_side": has_any_role(alignment.old_only, "name", "tool")
        != has_any_role(alignment.new_only, "name", "tool"),
        "value_shared": bool(old.get_keys("rival") & alignment.shared_keys),
    }


def _get_unit_keys(statement: Statement, shared_keys: set[str]) -> set[str]:
    """Return the keys that follow the statement's unshared numbers."""
    return {
        unit.key
        for number, unit in pairwise(statement.content_words)
        if "number" in number.roles and number.weight == 1 and number.key not in shared_keys
    }


def _is_imperative(statement: Statement) -> bool:
    first_word = statement.words[0] if statement.words else None
    return bool(first_word and "not" in first_word.roles) or any(
        word.key in ("must", "should", "要", "必 须") for word in statement.words
    )
