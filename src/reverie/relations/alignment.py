"""Align two statements on their shared words. Both the rules and the network's features are computed from this."""

from collections.abc import Iterable
from functools import cached_property
from itertools import groupby, pairwise

from reverie.relations.parser import Statement, is_noun
from reverie.relations.tokenizer import Word, is_chinese

Gap = tuple[int, list[Word], list[Word]]  # the count of preceding shared words, then each side's unshared words

# Chosen by inspection.
_MIN_PARALLEL_OVERLAP = 0.2
_MIN_TOPIC_SHARE = 0.2
_MAX_SHORT_STATEMENT_WEIGHT = 7


class Alignment:
    def __init__(self, old: Statement, new: Statement) -> None:
        self.old, self.new = old, new
        self.shared_keys = old.weights.keys() & new.weights.keys()
        self.old_only = [word for word in old.content_words if word.key not in self.shared_keys]
        self.new_only = [word for word in new.content_words if word.key not in self.shared_keys]
        self.shared_weight = sum(old.weights[key] for key in self.shared_keys)
        self.overlap = self.shared_weight / max(
            self.shared_weight + sum_weights(self.old_only) + sum_weights(self.new_only), 1
        )

    @cached_property
    def gaps(self) -> list[Gap] | None:
        """The runs of unshared words; None unless the shared words are in the same order."""
        old, new = self._split_runs(self.old), self._split_runs(self.new)
        if [key for key, _ in old] != [key for key, _ in new]:
            return None
        sides = enumerate(zip(old, new, strict=True))
        return [
            (index, old_words, new_words) for index, ((_, old_words), (_, new_words)) in sides if old_words or new_words
        ]

    @cached_property
    def substitutions(self) -> list[Gap]:
        """The gaps with words on both sides. The parts of one date or amount count as one."""
        substitutions: list[Gap] = []
        for index, old_words, new_words in self.gaps or ():
            if (
                substitutions
                and index == substitutions[-1][0] + 1
                and are_all_numbers(*substitutions[-1][1:], old_words, new_words)
            ):
                substitutions[-1] = index, substitutions[-1][1] + old_words, substitutions[-1][2] + new_words
            elif old_words and new_words:
                substitutions.append((index, old_words, new_words))
        return substitutions

    @property
    def is_parallel(self) -> bool:
        return self.gaps is not None and self.overlap >= _MIN_PARALLEL_OVERLAP

    @cached_property
    def distinct_subjects(self) -> tuple[list[Word], list[Word]]:
        """The words of each subject that the other statement lacks."""
        old, new = (
            [word for word in side.subject if word.key not in self.shared_keys] for side in (self.old, self.new)
        )
        return old, new

    def has_role_in_either(self, *roles: str) -> bool:
        return self.old.has_role(*roles) or self.new.has_role(*roles)

    def has_new_cue(self, *cues: str) -> bool:
        """Whether only the new statement has one of the roles in `cues`."""
        return any(self.new.has_role(cue) and not self.old.has_role(cue) for cue in cues)

    def has_shared_attribute(self, role: str) -> bool:
        return bool(self.old.get_groups(role) & self.new.get_groups(role))

    def has_alternatives(self, *roles: str) -> bool:
        """Whether each side has a different member of one value family, such as two colours."""
        return bool(_get_value_families(self.old_only, roles) & _get_value_families(self.new_only, roles))

    def has_distinct_words(self, role: str) -> bool:
        return has_any_role(self.old_only, role) and has_any_role(self.new_only, role)

    @cached_property
    def labels_differ(self) -> bool:
        """Whether a number or a code distinguishes two things of one kind: "service 12" and "service 13"."""
        old, new = _extract_labels(self.old), _extract_labels(self.new)
        return any(old[kind] != new[kind] for kind in old.keys() & new.keys())

    @cached_property
    def is_negated(self) -> bool:
        """Whether a shared word is negated on exactly one side."""
        return bool((self.old.negated_keys ^ self.new.negated_keys) & self.shared_keys)

    @cached_property
    def is_value_substitution(self) -> bool:
        """Whether the statements differ only in one substitution, which is not in the subject."""
        if len(self.substitutions) != 1 or not self.substitutions[0][0] or any(self.distinct_subjects):
            return False
        _, old_words, new_words = self.substitutions[0]
        return len(old_words) == len(self.old_only) and len(new_words) == len(self.new_only)

    @cached_property
    def template_slot_count(self) -> int:
        """The number of differing slots if both statements match one template word for word, and otherwise 0."""
        old, new = (
            [
                key
                for key, _ in groupby(
                    "" if word.weight and word.key not in self.shared_keys else word.key for word in side.words
                )
            ]
            for side in (self.old, self.new)
        )
        return old.count("") if old == new else 0

    @property
    def is_verb_substitution(self) -> bool:
        """Whether only the verb differs, with the same object: "enjoys chess", "teaches chess"."""
        if (
            self.template_slot_count != 1
            or not self.substitutions
            or self.has_alternatives("rival")
            or self.substitutions[0][0] >= len(self.shared_keys)
        ):
            return False
        return all(side and "verb" in side[0].roles for side in (self.old_only, self.new_only))

    @cached_property
    def is_transposition(self) -> bool:
        """Whether the statements are equal except that two words are exchanged."""
        old, new = ([word.key for word in side.words] for side in (self.old, self.new))
        return (
            sorted(old) == sorted(new)
            and sum(old_word != new_word for old_word, new_word in zip(old, new, strict=True)) == 2
        )

    @cached_property
    def has_nested_values(self) -> bool:
        """Whether one value may contain the other: a town and a country, or versions 20.1 and 20."""
        has_nested_versions = any(
            old_word.key.startswith(new_word.key + ".") or new_word.key.startswith(old_word.key + ".")
            for old_word in self.old_only
            for new_word in self.new_only
        )
        return has_nested_versions or has_any_role(self.old_only, "region") != has_any_role(self.new_only, "region")

    @property
    def is_ownership_transfer(self) -> bool:
        """Whether the statements name different owners for one thing."""
        return self.both_state_ownership and [gap[0] for gap in self.gaps or ()] == [0]

    @property
    def both_state_ownership(self) -> bool:
        """Whether both have the form "OWNER owns THING"."""
        is_passive = any(word.form.endswith((" by", " to")) or word.key == "由" for word in self.old.words)
        return "single:owner" in self.old.roles & self.new.roles and not is_passive

    @property
    def languages_differ(self) -> bool:
        """Whether exactly one statement has Chinese words."""
        old, new = (any(is_chinese(word.form) for word in side.words) for side in (self.old, self.new))
        return old != new

    @property
    def people_differ(self) -> bool:
        return any(has_any_role(subject, "person") for subject in self.distinct_subjects)

    @property
    def both_are_past_events(self) -> bool:
        """Whether both describe completed events, which do not invalidate each other."""
        are_past = [
            side.has_role("past") or any("participle" in word.roles for word in side.words[:2] if not side.subject)
            for side in (self.old, self.new)
        ]
        return all(are_past) and not self.has_shared_attribute("single")

    @cached_property
    def purposes_differ(self) -> bool:
        """Whether both the value and the purpose differ: "tabs for Go", "spaces for Python"."""
        return all(self._has_distinct_value_and_context(side, ("for",)) for side in (self.old, self.new))

    @property
    def circumstances_differ(self) -> bool:
        """As `purposes_differ`, for any circumstance: "dark at night", "light in daylight"."""
        return all(
            self._has_distinct_value_and_context(side, ("for", "in", "on", "at", "with"))
            for side in (self.old, self.new)
        )

    @property
    def attributes_differ(self) -> bool:
        old, new = _get_attributes(self.old), _get_attributes(self.new)
        return bool(old and new) and old.isdisjoint(new)

    @property
    def only_subject_shared(self) -> bool:
        return self.new.subject == self.old.subject and set() < self.shared_keys <= {
            word.key for word in self.old.subject
        }

    @property
    def has_shared_topic(self) -> bool:
        """Whether enough content words, or an attribute or a value family, are shared."""
        topic_weight = sum(
            word.weight
            for word in self.old.content_words
            if word.key in self.shared_keys and word.roles.isdisjoint({"verb", "number"})
        )
        shorter_weight = self.shared_weight + min(sum_weights(self.old_only), sum_weights(self.new_only))
        return topic_weight >= max(_MIN_TOPIC_SHARE * shorter_weight, 1) or (
            shorter_weight <= _MAX_SHORT_STATEMENT_WEIGHT
            and (self.has_shared_attribute("single") or self.has_alternatives("rival", "tool"))
        )

    def _split_runs(self, statement: Statement) -> list[tuple[str, list[Word]]]:
        """Return each shared key with the unshared words that follow it."""
        runs: list[tuple[str, list[Word]]] = [("", [])]
        seen_keys = set()
        for word in statement.content_words:
            if word.key not in self.shared_keys:
                runs[-1][1].append(word)
            elif word.key not in seen_keys:
                seen_keys.add(word.key)
                runs.append((word.key, []))
        return runs

    def _has_distinct_value_and_context(self, statement: Statement, prepositions: tuple[str, ...]) -> bool:
        in_phrase, unshared_in_phrase = False, set()
        for word in statement.words:
            if not word.roles.isdisjoint({"link", "stop"}):
                in_phrase = word.key in prepositions
            elif word.weight and word.key not in self.shared_keys:
                unshared_in_phrase.add(in_phrase and "number" not in word.roles)
        return len(unshared_in_phrase) == 2

    def has_distinct_qualifier(self, statement: Statement) -> bool:
        """Whether a phrase such as "for scripts" restricts `statement` with a word that the other lacks."""
        words = [word for word in statement.words if "filler" not in word.roles]
        return any(
            preposition.key in ("for", "in", "at", "on", "with")
            and word.weight
            and word.roles <= {"plural"}
            and word.key not in self.shared_keys
            for preposition, word in pairwise(words)
        )


def _extract_labels(statement: Statement) -> dict[str, set[str]]:
    """Return the numbers and codes that identify a thing, keyed by the preceding word or by their letter pattern."""
    labels: dict[str, set[str]] = {}
    words = statement.words
    for index, word in enumerate(words):
        follows_copula = index > 0 and "copula" in words[index - 1].roles
        if "code" in word.roles and (
            word in statement.subject or not (follows_copula or statement.has_role("single", "change"))
        ):
            letters = "".join("#" if is_digit else "".join(run) for is_digit, run in groupby(word.key, str.isdigit))
            labels.setdefault(letters, set()).add(word.key)
        elif "number" in word.roles and word in statement.subject and word.weight == 1:
            labels.setdefault("", set()).add(word.key)
        elif "number" in word.roles and word.key.isdigit() and index and is_noun(words[index - 1]):
            # A Chinese quantity is followed by its measure word, and a label by none.
            is_quantity = (
                index + 1 < len(words) and is_chinese(words[index + 1].form) and words[index + 1].key not in "的号:"
            )
            is_version = "name" in words[index - 1].roles and any(
                word.key in ("use", "run", "on") for word in words[:index]
            )
            if words[index - 1].key == "第" or not (
                is_quantity or is_version or words[index - 1].key in "年月点秒天次"
            ):
                labels.setdefault(words[index - 1].key, set()).add(word.key)
    return labels


def are_all_numbers(*sides: list[Word]) -> bool:
    return all(side and all("number" in word.roles for word in side) for side in sides)


def _get_attributes(statement: Statement) -> set[str]:
    return (
        statement.get_groups("single")
        | statement.get_groups("fixed")
        | statement.get_groups("many")
        | (statement.roles & {"like"})
    )


def _get_value_families(words: list[Word], roles: tuple[str, ...]) -> set[str]:
    return {role for word in words for role in word.roles if role.startswith(roles) and ":" in role}


def has_any_role(words: Iterable[Word], *roles: str) -> bool:
    return any(not word.roles.isdisjoint(roles) for word in words)


def sum_weights(words: Iterable[Word]) -> float:
    return sum(word.weight for word in words)
