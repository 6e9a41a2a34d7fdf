"""Secrets that a nearby label identifies.

The looser the link between label and value, the more evidence the value needs:

1. An assignment or a statement, as in `password: swordfish`: any value that is not code or prose.
2. A structure, such as a name/value pair, a table or the next line: a value that looks like a password or a key.
3. The same sentence: a generated key.
"""

import re
from collections.abc import Iterator

from reverie.text.secret_values import (
    Span,
    compile_pattern,
    has_letters_and_digits,
    is_code,
    is_common_word,
    is_generated_key,
    is_password_like,
    is_placeholder,
    is_random_looking,
)

_MAX_CLASSIFIED_CHARS = 200  # a longer value is decided at once and skipped, so that no span is scanned repeatedly

# Every label contains a hint, and labels are matched only there.
_ASCII_HINTS = ("pass", "pw", "secret", "token", "key", "auth", "credential")
_CHINESE_HINTS = ("密", "秘钥", "金鑰", "口令", "令牌", "凭证", "授权码")
_LABEL_PATTERN = r"""(?ix)
    (?P<password> pass(?:word|wd|phrase|code) | (?<![a-z])(?:pass|pwd?) | 密码 | 密碼 | 口令 | 授权码 )
  | (?P<key> secret(?:[_-]?key(?:_base)?)? | 密[钥鑰匙] | 秘钥 | 金鑰 | 令牌 | 凭证 )
  | (?P<vague> token | key | (?<![a-z])auth | credentials? )
"""
# The word before "key" or "token" that makes it a credential, or that rules one out.
_CREDENTIAL_PREFIX_PATTERNS = {
    "key": r"(?i)(?:api|access|private|auth|account|app|signing|encryption|master|license|subscription|secret)[_ -]?$",
    "token": r"(?i)(?:api|access|auth|refresh|bot|session)[_ -]?$",
}
_PUBLIC_PREFIX_PATTERN = r"(?i)(?:public|pub|cache|primary|foreign|sort|idempotency|storage)[_ -]?$"
_SUFFIX_PATTERN = r"s?(?:[_.-][A-Za-z0-9]{1,20}+|[A-Z][A-Za-z]{0,20}+|\d{1,4}+){0,4}+(?![A-Za-z0-9])"
_NEUTRAL_SUFFIX_PATTERN = r"(?i)(?:_(?:prod|production|dev|test|staging|live|old|new|value)|_?\d+)?"
# A name with one of these words describes a secret, as PASSWORD_FILE does.
_METADATA_PATTERN = r"""(?ix)
    id$|name|file|path|dir|ur[il]|endpoint|len|size|count|type|hash|env$|var$|ref$|field|header|prefix|format
  | polic|mode|ttl|expir|time|version|algo|method|pattern|regex|label|error|reset|(?<!ad)min|max|enabled|required
"""
_ASSIGNMENT_PATTERN = r"""(?ix)
    (?: (?P<assigned> \\?["'`]?\]?\*{0,2} (?::[ ]?(?:str|string|&str)(?=[ ]?=))? [ \t]{0,40}
            (?: := | => | =(?!=) | :(?!:) | ： | \r?\n[ ]{1,40}value: ) (?:\*\*[ ])? [ \t]{0,40} )
      | (?P<element> > )
      | (?P<stated> (?: [ ](?:for|to|of|on)(?:[ ][\w@.'-]{1,40}){1,4}? )?
            [ ](?:is|was|to|will[ ]be|has[ ]been)
            (?:[ ](?:now|still|just|(?:(?:re)?set|changed|updated)[ ]to))?:?[ ]{1,9} )
      | (?P<chinese> [ ]?我?(?:现在|已经?|还|就|都|应该)?
            (?:是|为|為|(?:[修更]?改|更?[换換]|[设設][置定]?|重[置设]|更新|变)[成为為]了?)[:：]?[ ]{0,9} )
      | (?P<adjacent> [ ] | (?<=[码碼令钥牌]) ) )
"""
_STRUCTURE_PATTERN = r"""(?x)
    (?P<literal>  # a name/value pair, or a function's argument
        \\?["'] \s{0,40}+ ,? \s{0,40}+ \\?["']? \w{0,12}[Vv]alue \\?["']? [ ]?[:=][ ]?
      | ["'] [ ]?,[ ]? (?=["']) | \( (?=["']) | </\w{1,20}> \s{0,40}+ <(?:value|string)> )
  | [*`"']{0,3}+
    (?: [ ]{0,2} [(\[（【] [^\n)\]）】]{1,30}+ [)\]）】] | [ ](?:for|of|on|to|in)(?:[ ][\w@.'-]{1,40}+){1,4}
      | [ ](?:is[ ])?(?:below|as[ ]follows|is) | [\u4e00-\u9fff]{1,10}+ )?
    [*`]{0,3}+ [ ]{0,80}+
    (?: (?:[:：=]\**)? [ ]{0,9}+ (?P<next_line> \r?\n ) \s{0,40}+ (?:```\w{0,20}+\s{1,40}+)?
      | (?: [:：=|│\t→] | ->? | [—–] | is[ ] | [是为] ) \**+ [ \t]{0,80}+ )
"""
_SENTENCE_REST_PATTERN = r"(?:(?![.!?]\s|\[REDACTED|[Ii][Dd]\b\W{0,2}[:=])[^\n。}]){0,60}+"
_TOKEN_PATTERN = r"[\w+/~!@#$%^&*.-]{6,}+=*+"
_VALUE_PATTERN = r"""(?x)
    \\?" (?P<double> (?:[^"\\\n]|\\[^"\n]|\\"(?![,}\s]|$))*+ ) \\?" | ' (?P<single> [^'\n]*+ ) '
  | ` (?P<ticks> [^`\n]*+ ) ` | [“「‘] (?P<curly> [^“”「」‘’\n]*+ ) [”」’]
  | ["']? (?P<unquoted> (?: (?!&\w{1,40}=|\\[n"]|[,;](?:\s|$|[\w ]{1,40}=)|</) [^\s"'`\u3000-\u9fff\uff00-\uffef] )++ )
"""
_ID_PATTERN = r"^[^A-Z]*$|^[^a-z]*$|[/.:]"
_DESCRIPTION_PATTERN = r"[a-z-]*(?:ed|ing|ly|[ai]ble|al|ive|ful|less|ent|tion)"


_MAX_HEADER_CHARS = 300
_MAX_HEADER_CELL_WORDS = 4


class _Label:
    """A word that names a secret. `kind` is "password", "key", or "vague" for a word that has other meanings too."""

    def __init__(self, match: re.Match[str], suffix: re.Match[str]) -> None:
        self.keyword, self.kind = match[0], str(match.lastgroup)
        self.start, self.stop = match.start(), suffix.end()
        self.suffix = suffix[0]
        self.before = match.string[max(0, self.start - 30) : self.start]
        prefix_pattern = _CREDENTIAL_PREFIX_PATTERNS.get(self.keyword.lower())
        if prefix_pattern and compile_pattern(prefix_pattern).search(self.before[-13:]):
            self.kind = "key"

    @property
    def is_abbreviation(self) -> bool:
        """Whether this is a "pass" or "pwd" outside a variable name, which usually means something else."""
        return self.keyword.lower() in ("pass", "pwd", "pw") and not self.before.endswith(("_", "-"))

    @property
    def is_specific(self) -> bool:
        return self.kind != "vague" and not self.is_abbreviation


def find_labelled_secrets(text: str, ascii_text: str) -> Iterator[Span]:
    """`ascii_text` is `text` in lower case, with a question mark for each non-ASCII character."""
    position, table_body = 0, range(0)
    for offset in _list_hint_offsets(text, ascii_text):
        if offset < position or not (label := _match_label(text, offset)):
            continue
        position = label.stop
        if (assignment := compile_pattern(_ASSIGNMENT_PATTERN).match(text, position)) and (
            value := _match_value(text, assignment.end())
        ):
            (start, stop), quoted = value
            if stop - start > _MAX_CLASSIFIED_CHARS and not quoted:
                position = stop
                if not is_placeholder(text[start:stop]) and is_random_looking(
                    text[start : start + _MAX_CLASSIFIED_CHARS]
                ):
                    yield start, stop
                continue
            if _is_assigned_secret(label, assignment, text[start:stop], quoted=quoted, after=text[stop : stop + 2]):
                position = stop
                yield start, stop
                continue
        if label.is_abbreviation:
            continue
        if offset not in table_body and (column := _find_column_cells(text, label)):
            table_body = range(column[0][0], column[-1][1])
            yield from (span for span in column if _is_structured_secret(label, text[slice(*span)], is_literal=True))
        elif span := _find_structured_value(text, label) or _find_value_in_sentence(text, label):
            yield span


def _list_hint_offsets(text: str, ascii_text: str) -> list[int]:
    offsets = []
    for searched_text, hints in (ascii_text, _ASCII_HINTS), (text, () if text.isascii() else _CHINESE_HINTS):
        for hint in hints:
            offset = searched_text.find(hint) if hint in searched_text else -1
            while offset >= 0:
                offsets.append(offset)
                offset = searched_text.find(hint, offset + 1)
    return sorted(offsets)


def _match_label(text: str, offset: int) -> _Label | None:
    if not (match := compile_pattern(_LABEL_PATTERN).match(text, offset)):
        return None
    is_chinese = not match[0].isascii()
    if not (suffix := compile_pattern("" if is_chinese else _SUFFIX_PATTERN).match(text, match.end())):
        return None
    if suffix[0] and compile_pattern(_METADATA_PATTERN).search(suffix[0]):
        return None
    if match[0].lower() == "key":
        before = text[max(0, offset - 12) : offset]
        is_word_ending = before[-1:].isalpha() and before.isascii() and (match[0].islower() or before[-1].isupper())
        if compile_pattern(_PUBLIC_PREFIX_PATTERN).search(before) or (
            is_word_ending and not compile_pattern(_CREDENTIAL_PREFIX_PATTERNS["key"]).search(before)
        ):
            return None
    return _Label(match, suffix)


def _match_value(text: str, offset: int) -> tuple[Span, bool] | None:
    """Return the span of the value at `offset`, and whether it is quoted."""
    if not (value := compile_pattern(_VALUE_PATTERN).match(text, offset)):
        return None
    start, stop = value.span(value.lastgroup or 0)
    if value["unquoted"]:
        return (start, start + len(value["unquoted"].rstrip(".,;:)]}?"))), False
    return (start, stop), True


def _find_structured_value(text: str, label: _Label) -> Span | None:
    link = compile_pattern(_STRUCTURE_PATTERN).match(text, label.stop)
    if not link or not (value := _match_value(text, link.end())):
        return None
    (start, stop), _ = value
    if link["next_line"] and not compile_pattern(r"(?m)[`\"']?[ \r]*+$").match(text, stop):
        return None
    is_literal = "alue" in (link["literal"] or "") or (bool(link["literal"]) and label.keyword.isupper())
    return (start, stop) if _is_structured_secret(label, text[start:stop], is_literal=is_literal) else None


def _is_structured_secret(label: _Label, value: str, *, is_literal: bool) -> bool:
    """`is_literal` means that the structure leaves no doubt that `value` belongs to `label`."""
    if len(value) < 6 or " " in value or is_placeholder(value):
        return False
    if label.kind == "vague":
        return is_generated_key(value) or (label.keyword.isupper() and is_random_looking(value))
    if label.kind == "key":
        return (
            is_generated_key(value)
            or is_password_like(value)
            or (is_random_looking(value) and not compile_pattern(r"[/.:]").search(value))
        )
    is_word = (
        is_literal
        and value.isalnum()
        and value.isascii()
        and value[1:] == value[1:].lower()
        and not is_common_word(value)
    )
    return is_word or value.isdigit() or is_password_like(value) or is_generated_key(value)


def _find_value_in_sentence(text: str, label: _Label) -> Span | None:
    if not label.is_specific and label.keyword.lower() not in ("token", "credential", "credentials"):
        return None
    if not (sentence := compile_pattern(_SENTENCE_REST_PATTERN).match(text, label.stop)):
        return None
    window_stop = sentence.end() + _MAX_CLASSIFIED_CHARS
    if not compile_pattern(r"\d").search(text, label.stop, sentence.end() + 16):
        return None
    for token in compile_pattern(_TOKEN_PATTERN).finditer(text, label.stop, window_stop):
        if token.start() >= sentence.end():
            break
        value = token[0].rstrip(".*")
        # Chinese lists the values after the labels: "the user and the password are A and B".
        is_listed = label.kind == "password" and text[token.start() - 2 : token.start()].strip()[-1:] in tuple(
            "和与及、/"
        )
        if is_generated_key(value) or (is_listed and is_password_like(value)):
            return token.start(), token.start() + len(value)
    return None


def _find_column_cells(text: str, label: _Label) -> list[Span]:
    """If `label` is in the header of a Markdown, CSV or tab-separated table, return the cells of its column."""
    if not (cell_end := compile_pattern(r"(?m)[*`\"]{0,2}+ {0,80}+(?:[|,\t]|\r?$)").match(text, label.stop)):
        return []
    line_start = text.rfind("\n", max(0, label.start - _MAX_HEADER_CHARS), label.start) + 1
    line_stop = text.find("\n", cell_end.start(), label.stop + _MAX_HEADER_CHARS)
    if line_stop < 0 or label.start - line_start > _MAX_HEADER_CHARS:
        return []
    header = text[line_start:line_stop]
    if not (delimiter := next((character for character in "|\t," if character in header), "")):
        return []
    if not all(
        len(cell.split()) <= _MAX_HEADER_CELL_WORDS and not compile_pattern(r"[=:;{\d]").search(cell)
        for cell in header.split(delimiter)
    ):
        return []
    column_index = text.count(delimiter, line_start, label.start)
    spans: list[Span] = []
    for row in compile_pattern(r"\n([^\n]*+)").finditer(text, line_stop):
        cells = row[1].split(delimiter)
        if len(cells) != header.count(delimiter) + 1:
            break
        if delimiter == "|" and not spans and row[1].strip("|+:- \r"):  # a Markdown header has a rule below it
            break
        value = cells[column_index].strip(" \r`\"'*")
        start = row.start(1) + sum(map(len, cells[:column_index])) + column_index + cells[column_index].index(value)
        spans.append((start, start + len(value)))
    return spans


def _is_assigned_secret(label: _Label, link: re.Match[str], value: str, *, quoted: bool, after: str) -> bool:
    """Return whether `value` is a secret rather than code or prose about one. `after` is the next two characters.

    The first rule that applies decides. A more specific name needs less evidence.
    """
    if len(value) < 3 or is_placeholder(value) or (after == ".." and value[-1] in "-_"):
        return False
    keyword, before, is_vague = label.keyword, label.before, label.kind == "vague"
    is_flag = bool(compile_pattern(r"(?:^|\s)--[\w-]*$").search(before))
    is_variable = link["assigned"] == "=" and keyword.isupper()
    is_setting = is_variable or is_flag
    is_type_name = not quoted and compile_pattern(r"[A-Z]\w{0,12}(?:Private|Public|Signing|Secret)Key$").match(value)
    if is_type_name or (link["element"] and after != "</"):
        return False
    if not compile_pattern(_NEUTRAL_SUFFIX_PATTERN).fullmatch(label.suffix):  # such as passwordInput
        return (is_flag or not link["adjacent"]) and _is_structured_secret(label, value, is_literal=keyword.isupper())
    if not quoted and is_code(value):
        return is_setting and not is_vague and not compile_pattern(r"[a-z_]+[.(\[]|\W").match(value)
    if is_vague and not is_setting:
        return _is_random_token(keyword.lower(), link, value, before)
    if before.endswith("--- "):  # a test runner's "--- PASS: TestName"
        return False
    if is_vague or label.is_abbreviation:
        return bool(link["assigned"] or is_flag) and len(value) >= 6 and has_letters_and_digits(value)
    if is_common_word(value) and not ((quoted or is_variable) and "pass" in value):
        return False
    if not quoted and _is_description(link, value, before):
        return False
    if " " in value:
        return label.kind == "password" and _is_passphrase(value, keyword)
    if link["adjacent"] and not is_flag:
        is_numeric = value.isdigit() and not keyword.isascii()
        return (
            len(value) >= 6 and (is_numeric or has_letters_and_digits(value))
            if label.kind == "password"
            else is_random_looking(value)
        )
    if label.kind == "key":
        is_literal = is_setting or (quoted and not compile_pattern(r"[A-Z_]+$").match(value))
        return len(value) >= 6 and (is_literal or has_letters_and_digits(value) or is_random_looking(value))
    if quoted or is_setting or link["element"] or not value.replace("-", "").isalpha():
        return any(character.isalnum() for character in value)
    return len(value) >= 4 and _is_value_terminated(link, after)


def _is_random_token(keyword: str, link: re.Match[str], value: str, before: str) -> bool:
    """The rule for a vague name, such as "token" or "key"."""
    if keyword == "token" and compile_pattern(r"[0-9a-f]{32}").fullmatch(value):  # no commit hash has this length
        return True
    may_be_id = link["adjacent"] or (keyword == "key" and not before.endswith(("?", "&")))
    return is_random_looking(value) and not (may_be_id and compile_pattern(_ID_PATTERN).search(value))


def _is_description(link: re.Match[str], value: str, before: str) -> bool:
    """Match prose such as "a password to connect" or "the password is changing"."""
    if not (link["stated"] and value.replace("-", "").isalpha()):
        return False
    is_purpose = link["stated"].endswith(" to ") and not compile_pattern(r"(?i)set|change").search(
        before + link["stated"]
    )
    return bool(is_purpose or compile_pattern(_DESCRIPTION_PATTERN).fullmatch(value))


def _is_passphrase(value: str, keyword: str) -> bool:
    return keyword.lower() not in value.lower() and value[0] not in " ,)" and value.islower()


def _is_value_terminated(link: re.Match[str], after: str) -> bool:
    """Return whether an unquoted word is the whole value, as opposed to the first word of a sentence."""
    ends_statement = after[:1] in ("", "\r", "\n") or (bool(link["stated"]) and after[0] in ".,")
    return ends_statement or bool(link["chinese"]) or (link["assigned"] == "=" and after[0] in " ;&\"'")
