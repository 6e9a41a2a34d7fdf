"""Tests on a candidate value: whether it is a placeholder, code, an ordinary word or a random string."""

import re
from functools import cache

Span = tuple[int, int]

_PLACEHOLDER_PATTERN = r"""(?x)
    \[(?:REDACTED|private)\] | (?:\$[A-Z_][A-Z_0-9]*|\$[a-z_]+|\$\d|%\w+%|%[sv]|\{[\w.]*\}|<[^>]*>?)$ | \$[{(] | \{\{
  | [*xX•.…_-]+$ | (?i:your|my)[_ -][A-Za-z_ -]+$ | (?:~|\.\.?)/ | /[a-z]+/[a-z] | https?:// | [\w-]*(?:\.\.\.|…)$
"""
_CODE_PATTERN = r"""(?x)
    [&*!]{0,2} [A-Za-z_]\w*+ (?: (?:\.|\?\.|::|->) [A-Za-z_]\w*+ )*+ (?: !?[(\[{] | <[A-Za-z] )
  | [&*!]{0,2} [A-Za-z_]+ (?: (?:\.|\?\.|::|->|_) [A-Za-z_]+ )++ !?$ | [(\[{|>] | [&*][A-Za-z]+$ | --?[a-z-]+$
  | [a-z]{2,} (?:[A-Z][a-z]{2,})++ $ | (?:[A-Z][a-z]+)* (?:Str|String|Secret|Type|Field|Text|Hash) $
"""
_TECHNICAL_TERM_PATTERN = r"""(?x)
    \d+[A-Za-z]{1,7} | \w+@\d+
  | (?i: (?:u?int|float|base|sha|aes|rsa|ed|x|secp|p|web|utf|bytes|bip|erc|ipv|keccak) \d+ [a-z]* \d? )
"""
# Words that follow "password:" or "password is" without being one.
_COMMON_WORD_PATTERN = r"""(?ix)
    none|null|nil|undefined|true|false|yes|str|string|text|bytes|bool|boolean|int|any|unknown|(?:var)?char|value|input
  | await|new|self|this|that|here|there|what|which|same|wrong|right|(?:in)?correct|(?:in)?valid|empty|blank|weak|strong
  | long|short|(?:in)?secure|(?:un)?safe|(?:un|re)?set|fine|good|okay|bad|gone|lost|stale|hidden|forgotten|shown|known
  | public|private|below|above|elsewhere|mandatory|(?:un)?necessary|simple|easy|hard|complex|random|unique|sent|kept
  | plain(?:text)?|default|[bs]crypt|argon2\w*|pbkdf2|sha-?\d+|md5|base64|utf-?8|o?auth\d?|jwt|rs256|hs256|aes-?\d*
  | required|optional|missing|hashed|encrypted|redacted|placeholder|(?:en|dis)abled|expired
  | [a-z_-]*(?:pass(?:word|wd)?|pwd?|token|key)|\d+-[a-z]+
"""


@cache
def compile_pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.ASCII)  # a key may touch Chinese text, which \b and \w must not count


def is_placeholder(value: str) -> bool:
    return (
        "[REDACTED" in value or value.startswith("[private") or bool(compile_pattern(_PLACEHOLDER_PATTERN).match(value))
    )


def is_code(value: str) -> bool:
    return bool(compile_pattern(_CODE_PATTERN).match(value)) and not is_random_looking(value)


def is_common_word(value: str) -> bool:
    return bool(compile_pattern(_COMMON_WORD_PATTERN).fullmatch(value))


def is_password_like(value: str) -> bool:
    """Match a word with digits or symbols, but no identifier, path, version or quantity."""
    if len(value) < 6 or not compile_pattern(r"[A-Za-z0-9][\w!@#$%^&*+?~=-]+$").match(value):
        return False
    if compile_pattern(_TECHNICAL_TERM_PATTERN).fullmatch(value) or is_common_word(value):
        return False
    has_symbol = bool(compile_pattern(r"[!@#$%^&]").search(value[:-1]))
    return has_symbol or (has_letters_and_digits(value) and not compile_pattern(r"[_=-]").search(value))


def is_generated_key(value: str) -> bool:
    """Match a random string with both cases and digits, unlike a hash, a UUID or a camel-case identifier."""
    if len(value) < 16 or value in (value.lower(), value.upper()) or not is_random_looking(value):
        return False
    if compile_pattern(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}").search(value):
        return False
    pieces = compile_pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall(value)
    number_count = sum(piece.isdigit() for piece in pieces)
    has_separator = bool(compile_pattern(r"[\W_]").search(value))
    return number_count >= 2 and (sum(map(len, pieces)) < 3 * len(pieces) or (number_count >= 3 and not has_separator))


def has_letters_and_digits(value: str) -> bool:
    return " " not in value and any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def is_random_looking(value: str) -> bool:
    if len(value) < 12 or not compile_pattern(r"[\w+/=.~:|%-]+$").match(value):
        return False
    transitions = compile_pattern(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{2}))").findall(value)
    return len(transitions) >= 3 or (len(transitions) >= 1 and bool(compile_pattern(r"\d{5}").search(value)))
