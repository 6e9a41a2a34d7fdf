"""Script detection and character normalization."""

import unicodedata
from functools import lru_cache

from reverie.text import lexicons

HAN_RANGE = r"\u3400-\u9fff"  # for a regex character class; the same range as `is_han`
_ASCII_BYTES = bytes(range(128))


def is_han(character: str) -> bool:
    """Return whether `character` is a Chinese character: a CJK unified ideograph, including extension A."""
    return "\u3400" <= character <= "\u9fff"


def contains_han(text: str) -> bool:
    return not text.isascii() and any(map(is_han, _list_non_ascii_characters(text)))


def _list_non_ascii_characters(text: str) -> str:
    """Deleting bytes is several times faster than a regex, and needs no compilation."""
    return text.encode("utf-8", "ignore").translate(None, _ASCII_BYTES).decode()


@lru_cache(maxsize=8_192)
def is_unspaced(character: str) -> bool:
    """Return whether `character` is in a script whose words spaces do not delimit: Han, kana, Hangul or Thai."""
    return (
        "\u3400" <= character <= "\u9fff"
        or "\u3041" <= character <= "\u30ff"
        or "\uac00" <= character <= "\ud7a3"
        or "\u0e01" <= character <= "\u0e4e"
        or "\U00020000" <= character <= "\U000323af"
    )


def fold_text(text: str) -> str:
    """Normalize character width, remove accents and simplify Chinese characters, preserving case.

    Symbols and punctuation outside ASCII become spaces.
    """
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_WORD_FOLDING_TABLE)


def fold_letters(text: str) -> str:
    """Fold like `fold_text`, but keep symbols and punctuation."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text)
    non_ascii = _list_non_ascii_characters(text)  # often only dashes or emoji, and translating is slow
    return text if non_ascii.translate(_LETTER_FOLDING_TABLE) == non_ascii else text.translate(_LETTER_FOLDING_TABLE)


def simplify_chinese(text: str) -> str:
    """Replace Traditional with Simplified characters, one for one, so that offsets are preserved."""
    return text.translate(lexicons.load_simplification_table()) if contains_han(text) else text


def _is_optional_mark(character: str) -> bool:
    """Return whether writers may omit `character`. Kana voicing marks and Indic or Thai vowels are not optional."""
    if character in "\u00ad\u0640\u093c\u200d\u2060\ufeff":  # soft hyphen, tatweel, nukta and joiners
        return True
    return unicodedata.category(character) in ("Mn", "Me") and (
        character < "\u0900"  # Latin, Greek, Cyrillic, Hebrew and Arabic
        or "\u1ab0" <= character <= "\u20ff"
        or "\ufe00" <= character <= "\ufe2f"  # variation selectors, here and below
        or character >= "\U000e0100"
    )


class _FoldingTable(dict[int, str]):
    """A translation table that is filled on demand, since a complete one takes too long to build."""

    def __init__(self, *, keep_symbols: bool) -> None:
        super().__init__(zip(map(ord, _UNDECOMPOSED_LETTERS), _UNDECOMPOSED_LETTERS.values(), strict=True))
        self._keep_symbols = keep_symbols

    def __missing__(self, code_point: int) -> str:
        character = chr(code_point)
        category = unicodedata.category(character)[0]
        if _is_optional_mark(character):
            folded = ""
        elif category == "L" and (is_han(character) or code_point >= 0x20000):
            folded = character.translate(lexicons.load_simplification_table())
        elif category == "L":
            base, *marks = list(unicodedata.normalize("NFD", character))
            folded = _UNDECOMPOSED_LETTERS.get(base, base) if all(map(_is_optional_mark, marks)) else character
        else:
            folded = character if self._keep_symbols or code_point < 128 or category in "NM" else " "
        self[code_point] = folded
        return folded


_UNDECOMPOSED_LETTERS = dict(zip("đĐłŁøØıħĦ’‘", "dDlLoOihH''", strict=True)) | {
    "æ": "ae",
    "Æ": "Ae",
    "œ": "oe",
    "Œ": "Oe",
}
_WORD_FOLDING_TABLE = _FoldingTable(keep_symbols=False)
_LETTER_FOLDING_TABLE = _FoldingTable(keep_symbols=True)
