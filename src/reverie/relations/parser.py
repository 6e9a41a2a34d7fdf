"""Parse one statement into its reported source, its subject and its content words."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from reverie.relations.tokenizer import Word, is_chinese, tokenize_words

MAX_STATEMENT_CHARS = 600  # a longer text is treated as a document; only its prefix is parsed
_PREDICATE_ROLES = frozenset({"verb", "copula", "modal", "participle", "not"})
_SUBCLAUSE_ROLES = frozenset({"modal", "if", "not"})
_PUNCTUATION = " \n.,;:!'’\"“”`()-。，；：！、（）"
# After one of these, a reporting verb is a noun, as in "notes are".
_WORDS_AFTER_NOUN = frozenset({"is", "are", "was", "were", "go", "must", "should", "of", "的"})
_MAX_SUBJECT_WORDS = 9
_MAX_SOURCE_WORDS = 12


@dataclass(frozen=True)
class Statement:
    words: tuple[Word, ...]
    content_words: tuple[Word, ...]  # the content words, without those that name the source
    subject: tuple[Word, ...]  # empty for a first-person or imperative statement
    source: frozenset[str] | None  # None unless the statement is reported speech
    weights: dict[str, float]  # of the content words, by key
    negated_keys: frozenset[str]  # keys that follow a negation or "instead of"
    roles: frozenset[str]
    symbols: frozenset[str]  # dropped by the tokenizer, but they can be the only difference: "-5", "$5", "x < y"

    def has_role(self, *roles: str) -> bool:
        return not self.roles.isdisjoint(roles)

    def get_keys(self, role: str) -> set[str]:
        return {word.key for word in self.content_words if role in word.roles}

    def get_groups(self, role: str) -> set[str]:
        """Return the statement's attributes or value families of `role`, such as "single:port"."""
        return {group for group in self.roles if group.startswith(role) and group != role}


@lru_cache(maxsize=4096)
def parse_statement(text: str) -> Statement:
    all_words = _unweight_self_references(tokenize_words(text[:MAX_STATEMENT_CHARS]))
    source, words = _split_reported_source(all_words)
    content_words = tuple(word for word in words if word.weight)
    return Statement(
        words=tuple(all_words),
        content_words=content_words,
        subject=_find_subject(words),
        source=source,
        weights={word.key: word.weight for word in content_words},
        negated_keys=_find_negated_keys(words),
        roles=frozenset().union(*(word.roles for word in words)),
        symbols=frozenset(
            symbol for symbol in text.replace(" -", "−") if not symbol.isalnum() and symbol not in _PUNCTUATION
        ),
    )


def _unweight_self_references(words: list[Word]) -> list[Word]:
    """Give "the user" weight 0, since it is equivalent to the first person, except as in "the user service"."""
    return [
        word._replace(weight=0) if "self" in word.roles and not is_noun(next_word) else word
        for word, next_word in zip(words, words[1:] + words[-1:], strict=True)
    ]


def is_noun(word: Word) -> bool:
    """Approximate a noun as a content word with no other lexicon role."""
    return word.weight > 0 and all(role.startswith(("name", "plural", "word", "unit")) for role in word.roles)


def _split_reported_source(words: list[Word]) -> tuple[frozenset[str] | None, list[Word]]:
    """Return the keys of the reported source (None if there is none) and the remaining words."""
    for index, word in enumerate(words[:_MAX_SOURCE_WORDS]):
        if "citing" in word.roles or (index == 0 and word.key == "per"):
            end = next((stop for stop in range(index, len(words)) if "stop" in words[stop].roles), index)
            return _get_content_keys(words[index:end]), words[:index] + words[end + 1 :]
        if (
            "report" in word.roles
            and (source := _get_content_keys(words[:index]))
            and _get_content_keys(words[index + 1 :])
        ):
            is_noun_use = words[index + 1].form in _WORDS_AFTER_NOUN
            if (
                not is_noun_use
                and not _is_determiner(words[index - 1])
                and not words[index - 1].roles & {"not", "copula"}
            ):
                return source, words[index + 1 :]
    return None, words


def _find_subject(words: list[Word]) -> tuple[Word, ...]:
    """Return the content words before the copula, or else before the first verb, in the first clause that has one."""
    for _, run in groupby(words, lambda word: "stop" in word.roles):
        clause = list(run)[:_MAX_SUBJECT_WORDS]
        verb_index = next((index for index in range(len(clause)) if _is_verb(clause, index)), None)
        copula_index = next(
            (index for index, word in enumerate(clause) if "copula" in word.roles and word.form != "be"), None
        )
        if (
            copula_index is not None
            and verb_index != 0
            and all(_SUBCLAUSE_ROLES.isdisjoint(word.roles) for word in clause[:copula_index])
        ):
            verb_index = copula_index
        if verb_index is not None:
            subject = [word for word in clause[:verb_index] if word.weight]
            trailing_verb = subject and "verb" in subject[-1].roles and is_chinese(subject[-1].form)  # 项目用的是…
            return tuple(subject[:-1] if trailing_verb else subject)
    return ()


def _is_verb(clause: list[Word], index: int) -> bool:
    word = clause[index]
    if (index and _is_determiner(clause[index - 1])) or word.roles >= {
        "participle",
        "prefer",
    }:  # "the shipping service"
        return "copula" in word.roles
    if "plural" in word.roles and 0 < index < len(clause) - 1:  # "Ana sketches the harbour"
        return clause[index - 1].weight > 0 and not clause[index + 1].roles.isdisjoint({"filler", "name", "number"})
    return not _PREDICATE_ROLES.isdisjoint(word.roles)


def _is_determiner(word: Word) -> bool:
    return word.key in ("the", "a", "an", "my", "our", "his", "their")


def _find_negated_keys(words: list[Word]) -> frozenset[str]:
    keys = set()
    in_negation = False
    preference_index = len(words)  # what a preference is compared with after this index is negated
    for index, word in enumerate(words):
        is_comparison = word.key in ("to", "over", "than") and index > preference_index + 1
        if "prefer" in word.roles and "not" not in words[index - 1].roles:
            in_negation, preference_index = False, index
        elif "stop" in word.roles or word.key in ("but", "但"):
            in_negation, preference_index = False, len(words)
        elif is_comparison or "not" in word.roles or "over" in word.roles:
            in_negation = True
        elif in_negation and word.weight:
            keys.add(word.key)
    return frozenset(keys)


def _get_content_keys(words: list[Word]) -> frozenset[str]:
    return frozenset(word.key for word in words if word.weight)
