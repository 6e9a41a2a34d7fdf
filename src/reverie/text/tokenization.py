"""Converts text to index terms. A term has only letters, digits and "_", so it is never FTS5 syntax.

Terms are stored, so a change to them needs a migration.
"""

import re
from functools import cache, lru_cache
from itertools import chain, groupby, pairwise
from string import hexdigits

from reverie.text.characters import fold_text, is_unspaced
from reverie.text.chunk_cache import ChunkCache
from reverie.text.stemming import stem_word
from reverie.text.wordlists import NAME_STOP_WORDS, STOP_CHARACTERS, STOP_WORDS

MAX_TERM_CHARS = 64  # longer runs are encoded data, not words
SHORT_HASH_CHARS = 7  # Git's shortest abbreviation

# Inflections that a suffix stemmer cannot reduce: "bought" must match "buy".
_IRREGULAR_FORMS_TEXT = """
become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught child:children
choose:chose,chosen come:came draw:drew,drawn drink:drank,drunk drive:drove,driven eat:ate,eaten fall:fell,fallen
feed:fed feel:felt fight:fought find:found fly:flew,flown foot:feet forget:forgot,forgotten freeze:froze,frozen
get:got,gotten give:gave,given go:went,gone,goes grow:grew,grown hang:hung hear:heard hide:hid,hidden hold:held
keep:kept know:knew,known lead:led learn:learnt lend:lent lose:lost make:made man:men mean:meant meet:met mouse:mice
pay:paid ride:rode,ridden run:ran say:said see:saw,seen sell:sold send:sent shoot:shot show:shown sing:sang,sung sit:sat
sleep:slept speak:spoke,spoken spend:spent stand:stood steal:stole,stolen swim:swam take:took,taken teach:taught
tell:told think:thought throw:threw,thrown tooth:teeth understand:understood wake:woke wear:wore,worn win:won
woman:women write:wrote,written
"""
IRREGULAR_BASE_FORMS = {
    form: base
    for base, forms in (entry.split(":") for entry in _IRREGULAR_FORMS_TEXT.split())
    for form in forms.split(",")
}
_CONTEXT_CHARS = 80
_ENCLOSING_PUNCTUATION = '!"()*,.:;?[]`{|}'
_PRONOUNS = frozenset(["he", "her", "you"])
_CAPITALIZED_SHORT_WORD = re.compile(r"[A-Z](?<![A-Za-z0-9_].)[a-z]{1,4}(?![A-Za-z0-9_])")
_WORDS_AFTER_SUBJECT = frozenset(["", "is", "was", "has", "had", "does", "did", "and", "or", "will", "can", "from"])


def extract_terms(text: str) -> list[str]:
    """Return stems without stop words. An identifier yields itself and its parts; CJK text, unigrams and bigrams."""
    if not text.islower():
        text = _CAPITALIZED_SHORT_WORD.sub(_mark_name, text)
    return list(chain.from_iterable(map(_TERMS_BY_CHUNK.__getitem__, text.split())))


def extract_query_terms(query: str) -> list[str]:
    """Like `extract_terms`, but a query of stop words that ends in a name, such as "who is will", yields the name."""
    last_word = "".join(query.casefold().split()[-1:]).strip("?.")
    return extract_terms(query) or ([last_word] if last_word in NAME_STOP_WORDS - _PRONOUNS else [])


def is_hash(word: str) -> bool:
    """Return whether `word` looks like a hexadecimal digest, in full or abbreviated."""
    return len(word) >= SHORT_HASH_CHARS and not word.strip(hexdigits) and not word.isdigit() and not word.isalpha()


def is_stop_word_name(text: str, start: int, stop: int) -> bool:
    """Return whether the capitalized stop word `text[start:stop]` is a name, as in "ask Will" and "Will is away"."""
    word, following_text = text[start:stop].lower(), text[stop : stop + _CONTEXT_CHARS].partition("\n")[0]
    if word not in NAME_STOP_WORDS and following_text[1:2].islower():
        return False
    previous_words = text[max(start - _CONTEXT_CHARS, 0) : start].rpartition("\n")[2].rsplit(maxsplit=1)
    previous_word = previous_words[-1].lstrip("(\"'") if previous_words else ""
    if following_text.startswith(("'t", "’t")):
        return False
    if word not in NAME_STOP_WORDS:
        return previous_word.isalpha() and previous_word.islower()
    if previous_word[-1:].isalpha() or following_text.startswith(("'s", "’s")) or text.strip() == text[start:stop]:
        return True
    if word not in ("will", "can"):
        return False
    # As the first word, an auxiliary verb precedes its subject or, in a clipped statement, an infinitive.
    next_word = next(iter(following_text.split()), "").strip(",.:;!?")
    is_finite_verb = next_word.endswith(("s", "ed")) and next_word not in STOP_WORDS and "?" not in following_text
    return (
        not next_word.isascii()
        or next_word in _WORDS_AFTER_SUBJECT
        or next_word in IRREGULAR_BASE_FORMS
        or is_finite_verb
    )


def _mark_name(match: re.Match[str]) -> str:
    """Write a stop word that is a name in capitals, which `_normalize_word` keeps."""
    word = match[0]
    return word.upper() if word.lower() in STOP_WORDS and is_stop_word_name(match.string, *match.span()) else word


def is_quote_relevant(quote: str, statement: str) -> bool:
    """Return whether the two share a term. If only one is in an unspaced script, any two terms in `quote` suffice."""
    quote_terms, statement_terms = (
        {term for term in extract_terms(text) if len(term) > 1} for text in (quote, statement)
    )
    is_translation = any(map(is_unspaced, quote)) != any(map(is_unspaced, statement))
    return not quote_terms.isdisjoint(statement_terms) or (is_translation and len(quote_terms) > 1)


def _extract_chunk_terms(chunk: str) -> tuple[str, ...]:
    """Return the terms of text without whitespace."""
    if chunk.isascii():
        return _extract_word_terms(chunk)
    terms: list[str] = []
    for is_unspaced_run, characters in groupby(fold_text(chunk), is_unspaced):
        run = "".join(characters)
        terms += _extract_character_terms(run) if is_unspaced_run else chain(*map(_extract_word_terms, run.split()))
    return tuple(terms)


_TERMS_BY_CHUNK = ChunkCache(_extract_chunk_terms)


@cache
def _compile_patterns() -> tuple[re.Pattern[str], re.Pattern[str], re.Pattern[str]]:
    return (
        re.compile(r"[^\s\0-/:-@\[-`{-\x7f]+(?:[-_./\\'][^\s\0-/:-@\[-`{-\x7f]+)*(?:(?<=[A-Za-z])(?:\+\+|#)(?!\w))?"),
        re.compile(r"[-_./\\']"),
        re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})"),
    )


def _extract_character_terms(run: str) -> tuple[str, ...]:
    unigrams = [character for character in run if character >= "\u3400" and character not in STOP_CHARACTERS]
    bigrams = [
        first + second
        for first, second in pairwise(run)
        if not (first in STOP_CHARACTERS and second in STOP_CHARACTERS) and "的" not in (first, second)
    ]
    return (*unigrams, *bigrams)


def _extract_word_terms(chunk: str) -> tuple[str, ...]:
    word = chunk.strip(_ENCLOSING_PUNCTUATION)
    is_one_part = word[1:].islower() if word.isascii() else chunk.isalpha() and chunk.islower()
    if is_one_part and word.isalpha() and len(word) <= MAX_TERM_CHARS:
        return (stem,) if (stem := _normalize_word(word)) else ()
    words = _compile_patterns()[0].findall(word)
    if len(words) == 1:
        return _extract_compound_terms(words[0])
    return tuple(chain.from_iterable(map(_extract_compound_terms, words)))


@lru_cache(maxsize=20_000)
def _extract_compound_terms(word: str) -> tuple[str, ...]:
    _, separator_pattern, camel_case_pattern = _compile_patterns()
    head, _, tail = word.rpartition("'")
    if head and tail.lower() == "t":
        return ()  # don't, isn't, won't
    if head and tail.lower() in ("s", "m", "d", "re", "ve", "ll"):
        word = head
    word = word.replace("++", "plusplus").replace("#", "sharp")
    pieces = separator_pattern.split(word)
    parts = pieces if word.islower() else [part for piece in pieces for part in camel_case_pattern.split(piece)]
    terms = ["_".join(parts).casefold()] if len(parts) > 1 else []
    if "." in (file_name := word.replace("\\", "/").rpartition("/")[2]) and file_name != word:
        terms += _extract_compound_terms(file_name)[:1]  # "db.py" must match "src/db.py"
    if len(parts) > len(pieces):  # "GitHub" must match "github"
        terms += [_normalize_word(piece) for piece in pieces if camel_case_pattern.search(piece)]
    terms += map(_normalize_word, parts)
    terms += [_normalize_word(part[:SHORT_HASH_CHARS]) for part in parts if part[SHORT_HASH_CHARS:] and is_hash(part)]
    return tuple([term for term in terms if 0 < len(term) <= MAX_TERM_CHARS])


@lru_cache(maxsize=20_000)
def _normalize_word(word: str) -> str:
    """Return the stem, or "" for a stop word that is not in capitals: "OR" may be a state and "IT" a department."""
    lowercase = word.casefold()
    if lowercase in STOP_WORDS:
        return lowercase if len(word) > 1 and word.isupper() else ""
    return stem_word(IRREGULAR_BASE_FORMS.get(lowercase, lowercase))
