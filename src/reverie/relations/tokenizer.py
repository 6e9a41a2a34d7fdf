"""Tokenize a statement into words, each tagged with its roles from lexicon.txt."""

import re
import unicodedata
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from reverie.text.characters import is_han
from reverie.text.stemming import stem_word
from reverie.text.wordlists import CHINESE_DIGITS, CHINESE_POWERS_OF_TEN, NUMBER_WORDS

# Roles matched by stem, whose entries are content words. All other roles mark cue words, matched by exact form.
CONTENT_ROLES = frozenset(
    {"verb", "single", "fixed", "many", "person", "setting", "rival", "tool", "region", "source", "word", "unit"}
)
_MAX_ENTRY_TOKENS = 4
_TOKEN_PATTERN = (
    r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+(?:(?:[-./:@]|,(?=\d{3}\b))[^\W\u3400-\u9fff]+)*[+#]*|[,;:.!?。、()—]"
)
_CONTRACTIONS = {
    "an't": "an not",
    "on't ": "o not ",
    "n't": " not",
    "'re": " are",
    "'m": " am",
    "'ve": " have",
    "'ll": "",
}
_NUMBERS = {word: str(value) for word, value in NUMBER_WORDS.items()}


class Word(NamedTuple):
    key: str  # equal for synonyms, in either language
    form: str  # equal only for inflections
    roles: frozenset[str]  # "rival", and "rival:7" for its line of the lexicon, or "single:port" for its attribute
    weight: float  # 0 for a cue, 0.5 for a lone Chinese character
    is_capitalized: bool = False  # set for a lexicon entry only; another word gets the role "name"


class _Lexicon(NamedTuple):
    cues: dict[str, frozenset[str]]  # roles, by exact form
    content: dict[str, tuple[str, frozenset[str]]]  # key and roles, by stems
    prefixes: set[str]  # the first two stems of each entry, to skip most multi-token lookups
    phrases: dict[str, list[str]]  # by attribute


def tokenize_words(text: str) -> list[Word]:
    tokens = _split_tokens(text)
    lowered = [token.lower() for token in tokens]
    stems = [_stem_token(token) for token in lowered]
    cues, content, prefixes, _ = _load_lexicon()
    for index, token in enumerate(tokens):
        if (
            index and token != lowered[index] and token in content and tokens[index - 1].isalnum()
        ):  # "Go" and "May" as names
            lowered[index] = stems[index] = token
    words: list[Word] = []
    start = 0
    while start < len(tokens):
        max_tokens = _MAX_ENTRY_TOKENS if " ".join(stems[start : start + 2]) in prefixes else 1
        for stop in range(min(start + max_tokens, len(tokens)), start, -1):
            form = " ".join(stems[start:stop])
            cue, entry = cues.get(" ".join(lowered[start:stop])), content.get(form)
            if entry or (cue and tokens[start] not in ("US", "IT")):
                key, roles = entry or (form, frozenset())
                inflection_roles = (
                    {"participle"} if entry and lowered[start].endswith("ed") and lowered[start] != stems[start] else ()
                )
                weight = float(bool(entry) or cue == frozenset({"report"}))
                words.append(
                    Word(key, form, roles.union(cue or (), inflection_roles), weight, tokens[start][0].isupper())
                )
                break
        else:
            while _is_numeral(tokens[start]) and stop < len(tokens) and _is_numeral(tokens[stop]):
                stop += 1
            words.append(
                _build_unlisted_word("".join(tokens[start:stop]), starts_clause=not words or "stop" in words[-1].roles)
            )
        start = stop
    return words


def get_synonyms(role: str) -> list[str]:
    """Return the phrases that express an attribute role such as "single:live in"."""
    return _load_lexicon().phrases[role]


def is_chinese(token: str) -> bool:
    return is_han(token[0])


def _split_tokens(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    if "'" in text:
        for contraction, expansion in _CONTRACTIONS.items():
            text = text.replace(contraction, expansion)
    tokens: list[str] = []
    for token in re.findall(_TOKEN_PATTERN, text):
        tokens += token.split("-") if token.replace("-", "").isalpha() else [token]
    return tokens


@lru_cache(maxsize=20_000)
def _stem_token(token: str) -> str:
    return stem_word(token) if token.isascii() and token.isalpha() else token


@lru_cache(maxsize=20_000)
def _build_unlisted_word(token: str, starts_clause: bool) -> Word:
    form = _stem_token(token.lower())
    if not token[0].isalnum() and token[0] != "_":
        return Word(token, token, frozenset({"stop"}), 0)
    if token in ("一", "one"):  # more often an article than a count
        return Word("1", "1", frozenset({"number"}), 0.25)
    if _is_numeral(token[0]) or token.lower() in _NUMBERS or token[0].isdigit():
        number = (
            _parse_chinese_numeral(token) if is_chinese(token) else _NUMBERS.get(token.lower(), _normalize_number(form))
        )
        return Word(number, number, frozenset({"number"}), 1)
    if is_chinese(token):
        return Word(token, token, frozenset(), 0.5)
    roles = set()
    if any(character.isdigit() for character in token):
        roles.add("code")
    if not token.isalpha() or not token[1:].islower() or (token[0].isupper() and not starts_clause):
        roles.add("name")
    elif token.endswith("ed") and not token.endswith("eed"):
        roles.add("participle")
    elif token.endswith("s") and not token.endswith("ss"):
        roles.add("plural")  # or a verb
    return Word(form, form, frozenset(roles), 1)


def _normalize_number(number: str) -> str:
    """Return one spelling for "1,000" and "1k", for "3rd" and "3", and for "09:00" and "9"."""
    number = re.sub(r"^0(?=\d:)|(?<=\d)(st|nd|rd|th)$|,", "", number)
    return re.sub(r"^(\d+)k$", r"\g<1>000", re.sub(r"^(\d+):00$", r"\1", number))


def _is_numeral(token: str) -> bool:
    return token in CHINESE_DIGITS or token in CHINESE_POWERS_OF_TEN


def _parse_chinese_numeral(characters: str) -> str:
    total = digits = 0
    for character in characters[:20]:
        if character in CHINESE_DIGITS:
            digits = digits * 10 + CHINESE_DIGITS[character]
        elif character == "万":
            total, digits = (total + digits or 1) * CHINESE_POWERS_OF_TEN[character], 0
        else:
            total, digits = total + (digits or 1) * CHINESE_POWERS_OF_TEN[character], 0
    return str(total + digits)


@cache
def _load_lexicon() -> _Lexicon:
    cues, content, prefixes, phrases = lexicon = _Lexicon({}, {}, set(), {})
    lines = Path(__file__).with_name("lexicon.txt").read_text(encoding="utf-8").splitlines()
    for number, line in enumerate(lines):
        if not line or line.startswith("#"):
            continue
        role, _, entries = line.partition(": ")
        for entry in entries.split(", "):
            synonyms = entry.split("|")
            group = number if role in ("setting", "rival", "tool", "region", "unit") else synonyms[0]
            roles = frozenset({role, f"{role}:{group}"})
            phrases[f"{role}:{group}"] = synonyms
            for synonym in synonyms:
                tokens = _split_tokens(synonym)
                stems = [token if token.istitle() else _stem_token(token) for token in tokens]
                prefixes.add(" ".join(stems[:2]))
                if role in CONTENT_ROLES:
                    key, existing_roles = content.get(" ".join(stems), (synonyms[0], frozenset()))
                    # "runs on" is a verb because "run" is.
                    is_verb = role in ("single", "many") and any(
                        "verb" in content.get(" ".join(stems[:length]), ("", ()))[1] for length in (1, 2)
                    )
                    content[" ".join(stems)] = key, existing_roles | roles | ({"verb"} if is_verb else set())
                else:
                    cues[" ".join(tokens)] = cues.get(" ".join(tokens), frozenset()) | {role}
    return lexicon
