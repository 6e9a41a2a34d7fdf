"""Rule-based extraction of named entities: people, places, projects, packages, paths and identifiers."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from reverie import text as text_package
from reverie.text.characters import contains_han, fold_text, simplify_chinese
from reverie.text.chunk_cache import ChunkCache
from reverie.text.lexicons import is_english_word
from reverie.text.tokenization import MAX_TERM_CHARS, is_stop_word_name
from reverie.text.wordlists import NAME_STOP_WORDS, STOP_WORDS

MAX_ENTITIES = 64  # per text; a pasted log has thousands, none of which is its subject

# Common first words of a sentence that the lexicon lacks, or lists as proper names too.
_SENTENCE_STARTERS_TEXT = """
ah aha alright app async auth aw aww backend best close config congrats database debug don't dev env frontend gonna good
got gotta ha haha happy hm hmm hope key last let little long love luck made man many nah nice nope oh oof ooh oops page
repo said say see short small start stop sweet ugh um went whoa woah wow yay yeah yep yup
"""
_CALENDAR_TEXT = """
monday tuesday wednesday thursday friday saturday sunday january february march april may june july august september
october november december
"""
_NON_ENTITY_WORDS = STOP_WORDS | {
    *_CALENDAR_TEXT.split(),
    "ok",
    "okay",
    "hey",
    "hi",
    "lol",
    "omg",
    "btw",
    "e.g",
    "i.e",
    "a.m",
    "p.m",
}
_COMMON_WORDS = _NON_ENTITY_WORDS | set(_SENTENCE_STARTERS_TEXT.split())
_COMMON_SUFFIXES = ("ing", "ed", "lly", "tly", "ely", "sly", "tion", "sion", "ment", "ness", "ful", "ous", "ive", "ity")
_WORD_PREFIXES = frozenset(["pre", "non", "multi", "sub", "auto", "semi", "anti", "mid", "meta", "inter", "mis"])
_PUNCTUATION_REMOVAL_TABLE = dict.fromkeys(map(ord, "-_./\\@#:~"))


class _Chunk(NamedTuple):
    """What a run of text without whitespace contributes to a name."""

    name: str  # empty if it cannot be one
    is_capitalized: bool  # so that it may join its neighbours, as in "New York"
    is_common: bool  # a name only where its capitals are not explained by its position
    ends_phrase: bool
    ends_sentence: bool


def extract_entities(text: str) -> list[str]:
    """Return the distinct names as `text` spells them, in order."""
    return list(_extract_names_by_token(text).values())


def extract_entity_tokens(text: str) -> list[str]:
    return list(_extract_names_by_token(text))


@lru_cache(maxsize=20_000)
def make_entity_token(name: str) -> str:
    """Return the index token of `name`. It ignores case and punctuation, and never equals a term."""
    normalized = fold_text(name).casefold().replace("++", "plusplus").replace("#", "sharp")
    return "_" + "".join(filter(str.isalnum, normalized))[:MAX_TERM_CHARS]


def _extract_names_by_token(text: str) -> dict[str, str]:
    names = _extract_spaced_names(text) if text.isascii() else _extract_multiscript_names(text)
    names_by_token: dict[str, str] = {}
    for name in dict.fromkeys(names):
        names_by_token.setdefault(make_entity_token(name), name)
        if len(names_by_token) == MAX_ENTITIES:
            break
    names_by_token.pop("_", None)
    return names_by_token


@cache
def _compile_han_run_pattern() -> re.Pattern[str]:
    return re.compile(r"(?:[^\x00-\u4dff\ua000-\U0010ffff]|[，、：；（）《》「」])+")  # negated, to compile faster


def _extract_multiscript_names(text: str) -> list[str]:
    text = text.replace("’", "'")
    if not contains_han(text):
        return _extract_spaced_names(text)
    spaced_text = _compile_han_run_pattern().sub(" and ", text)
    spans = text_package.chinese_names.find_chinese_names(simplify_chinese(text))
    return [text[start:stop] for start, stop in spans] + _extract_spaced_names(spaced_text.replace("。", ". "))


def _extract_spaced_names(text: str) -> list[str]:
    names: list[str] = []
    is_in_code_block = False
    for line in text.splitlines():
        if not (chunks := line.split()):
            continue
        is_in_code_block ^= chunks[0].startswith("```")
        is_prose = not is_in_code_block and not chunks[0].startswith("#")
        is_sentence_start, continues_name = True, False
        for chunk in chunks:
            if (parsed_chunk := _PARSED_CHUNKS[chunk]) is None:
                is_sentence_start = continues_name = False
                continue
            name, is_capitalized, is_common, ends_phrase, ends_sentence = parsed_chunk
            if is_common and name.lower() in NAME_STOP_WORDS:
                start = line.find(chunk) + chunk.find(name)
                is_name = is_prose and is_stop_word_name(line, start, start + len(name))
            else:
                is_name = bool(name) and (not is_common or continues_name or (is_prose and not is_sentence_start))
            if is_name and continues_name and is_capitalized:
                names[-1] += " " + name
            elif is_name:
                names.append(name)
            continues_name = is_name and is_capitalized and not ends_phrase and len(names[-1]) < MAX_TERM_CHARS
            # The rest of a label in title case, such as "Next Steps", is no evidence either.
            is_sentence_start = ends_sentence or (is_sentence_start and is_common and not is_name)
    return names


def _find_chunk_role(chunk: str) -> _Chunk | None:
    """Return None for most words: those that are no name and do not affect the next chunk."""
    if chunk.isalpha() and chunk.islower():
        return None
    parsed_chunk = _parse_chunk(chunk[: 4 * MAX_TERM_CHARS])
    return parsed_chunk if parsed_chunk.name or parsed_chunk.is_common or parsed_chunk.ends_sentence else None


_PARSED_CHUNKS = ChunkCache(_find_chunk_role)


def _parse_chunk(chunk: str) -> _Chunk:
    word = chunk.strip("\"'`*_()[]{}<>,;:!?“”‘…—").rstrip(".").strip("\"'`*_()[]”").removesuffix("'s")
    ends_sentence = chunk.rstrip("\"')*”").endswith((".", "!", "?", ":")) or not any(map(str.isalnum, chunk))
    ends_phrase = not chunk.endswith(word)
    if "." in word and (location := word.partition(":"))[2][:1].isdigit():  # "db.py:85"
        word = location[0]
    lowercase = word.lower()
    if word.islower() and word.isalpha() and "`" not in chunk:
        return _Chunk("", False, False, ends_phrase, ends_sentence)
    if lowercase in NAME_STOP_WORDS and word.istitle():
        return _Chunk(word, True, True, ends_phrase, ends_sentence)
    head, _, tail = lowercase.rpartition("'")
    is_contraction = tail == "t" or head in STOP_WORDS
    if not 1 < len(word) <= 2 * MAX_TERM_CHARS or lowercase in _NON_ENTITY_WORDS or (head and is_contraction):
        return _Chunk("", False, False, ends_phrase, ends_sentence)
    is_word = word.replace("-", "").replace("'", "").isalpha()
    if is_word and word[0].isupper() and (word.istitle() or word[1:].islower()):
        is_common = all(map(_is_common_word, lowercase.split("-")))
        is_name = word.istitle() or not is_common
        return _Chunk(word if is_name else "", True, is_common, ends_phrase, ends_sentence)
    if is_word and word.isupper():
        is_common = len(word) > 2 and is_english_word(lowercase)
        return _Chunk("" if lowercase in _COMMON_WORDS else word, False, is_common, ends_phrase, ends_sentence)
    is_code_span = chunk.startswith("`") and chunk.count("`") == 2 and any(map(str.isalpha, word))
    is_command = chunk == f"`{word}" and is_word and not is_english_word(lowercase)  # "`pnpm install`"
    is_name = is_code_span or is_command or _is_identifier(word)
    return _Chunk(word if is_name else "", False, False, ends_phrase, ends_sentence)


@lru_cache(maxsize=20_000)
def _is_common_word(word: str) -> bool:
    return (
        word in _COMMON_WORDS
        or word in _WORD_PREFIXES
        or word.endswith(_COMMON_SUFFIXES)
        or is_english_word(word, include_names=False)
    )


def _is_identifier(word: str) -> bool:
    """Match camelCase, snake_case, a/path/name, file.ext, @scope/package, eslint-plugin, C++, TICKET-12 or a hash."""
    unpunctuated = word.replace("++", "").translate(_PUNCTUATION_REMOVAL_TABLE)
    if not unpunctuated.isalnum() or unpunctuated.isdigit() or word.lower() in _COMMON_WORDS:
        return False
    stem, _, extension = word.rpartition(".")
    return (
        (word[1:] != word[1:].lower() and not word[0].isdigit())
        or word.endswith(("++", "#"))
        or word.startswith("@")
        or "_" in word
        or word.count("/") + word.count("\\") > 1
        or (len(stem) > 1 and extension.isalpha() and not stem.endswith("."))
        or (not unpunctuated.isalpha() and (word[0].isalpha() or (len(word) >= 7 and word.isalnum())))
        or ("-" in word and word[0].isalpha() and any(map(_is_coined_word, word.split("-"))))
    )


def _is_coined_word(word: str) -> bool:
    return len(word) > 2 and word.isalpha() and not _is_common_word(word) and not is_english_word(word)
