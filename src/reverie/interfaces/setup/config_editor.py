"""Format-preserving edits of another program's JSON or TOML configuration."""

import json
import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import tomlkit
from tomlkit.items import Array, InlineTable

KeyPath = Sequence[str | int]

_STRING_OR_COMMENT_PATTERN = re.compile(r'"(?:[^"\\]|\\.)*"|//[^\r\n]*|/\*.*?\*/', re.DOTALL)
_SEPARATOR_PATTERN = re.compile(r"\s*[,:]?\s*")
_STRING_OR_TRAILING_COMMA_PATTERN = re.compile(r'"(?:[^"\\]|\\.)*"|,(?=\s*[\]}])')
_decode_value = json.JSONDecoder().raw_decode


class Document(ABC):
    """A configuration as source `text` and as parsed `data`. Unparsable text raises ValueError."""

    text: str
    data: Any

    def __init__(self, text: str) -> None:
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self._load_text(text)

    def get_value(self, keys: Sequence[str], expected_type: type[Any] = dict) -> Any:
        """Return the value at `keys`, or an empty `expected_type` if it is missing."""
        value = self.get_value(keys[:-1]).get(keys[-1]) if keys else self.data
        if value is None and keys:
            return expected_type()
        if not isinstance(value, expected_type):
            type_name = "a list" if expected_type is list else "a mapping"
            raise ValueError(f"{'.'.join(keys) or 'the top-level value'} must be {type_name}")
        return value

    @abstractmethod
    def set_value(self, keys: KeyPath, value: Any) -> None:
        """Set the value at `keys`, creating missing parents. An index equal to a list's length appends."""

    @abstractmethod
    def remove_value(self, keys: KeyPath) -> None: ...

    def replace_text(self, keys: KeyPath, text: str) -> None:
        """Load `text`, after verifying that it differs from `data` only at `keys`."""
        if not _is_equal_except(keys, self.data, self._parse_text(text)):
            raise ValueError(f"editing {'.'.join(map(str, keys))} would also change other settings")
        self._load_text(text)

    def _load_text(self, text: str) -> None:
        self.text, self.data = text, self._parse_text(text)

    @abstractmethod
    def _parse_text(self, text: str) -> Any: ...


class TomlDocument(Document):
    """Whole tables are added and removed as lines of text, since tomlkit moves adjacent comments with a table."""

    def set_value(self, keys: KeyPath, value: Any) -> None:
        document = tomlkit.parse(self.text)
        container, remaining_keys = self._find_deepest_container(document, keys)
        is_inline = isinstance(container, InlineTable | Array)
        if isinstance(value, dict) and not is_inline and not _has_member(container, remaining_keys[0]):
            separator = self.newline * (2 - self.text.endswith("\n")) if self.text else ""
            table_text = tomlkit.dumps(nest_value(keys, value)).replace("\n", self.newline)
            self.replace_text(keys, self.text + separator + table_text)
            return
        if isinstance(container, Array) and remaining_keys[0] == len(container):
            container.append(value)
        else:
            container[remaining_keys[0]] = nest_value(remaining_keys[1:], value)
        self.replace_text(keys, tomlkit.dumps(document))

    def remove_value(self, keys: KeyPath) -> None:
        array_index = keys[-1] if isinstance(keys[-1], int) else None
        names = keys if array_index is None else keys[:-1]
        dotted_key_regex = r"\s*\.\s*".join(rf"""["']?{name}["']?""" for name in names)
        header_pattern = re.compile(rf"\s*\[\[?\s*{dotted_key_regex}\s*[.\]]")
        retained_lines: list[str] = []
        is_in_table, header_indices = False, count()
        for line in self.text.splitlines(keepends=True):
            if line.lstrip().startswith("["):
                is_in_table = bool(header_pattern.match(line)) and array_index in (None, next(header_indices))
                if is_in_table and retained_lines and retained_lines[-1].isspace():
                    retained_lines.pop()
            if not is_in_table or line.isspace() or line.lstrip().startswith("#"):
                retained_lines.append(line)
        text = "".join(retained_lines)
        if text == self.text:  # an inline value has no header
            document = tomlkit.parse(text)
            container, remaining_keys = self._find_deepest_container(document, keys)
            del container[remaining_keys[0]]
            text = tomlkit.dumps(document)
        self.replace_text(keys, text)

    def _parse_text(self, text: str) -> Any:
        return tomllib.loads(text)

    @staticmethod
    def _find_deepest_container(container: Any, keys: KeyPath) -> tuple[Any, KeyPath]:
        """Return the deepest existing parent on the path `keys`, and the keys below it."""
        while len(keys) > 1 and _has_member(container, keys[0]):
            container, keys = container[keys[0]], keys[1:]
        return container, keys


class _Span(NamedTuple):
    start: int  # of the key, or of the value if it has no key
    value_start: int
    end: int


class _Replacement(NamedTuple):
    start: int
    end: int
    text: str = ""


class JsonDocument(Document):
    """JSON with comments. Spans are located in a copy of equal length in which spaces replace the comments.

    Trailing commas, where they are allowed, are replaced too.
    """

    def __init__(self, text: str, *, allows_trailing_commas: bool = False) -> None:
        self._allows_trailing_commas = allows_trailing_commas
        super().__init__(text)

    def set_value(self, keys: KeyPath, value: Any) -> None:
        span, remaining_keys = self._find_deepest_span(keys)
        if remaining_keys:
            self._append_member(span, remaining_keys[0], nest_value(remaining_keys[1:], value))
        else:
            self._apply_replacements(_Replacement(span.value_start, span.end, json.dumps(value, ensure_ascii=False)))

    def remove_value(self, keys: KeyPath) -> None:
        """Remove the value at `keys`, and any parent that becomes empty."""
        parent, _ = self._find_deepest_span(keys[:-1])
        members = self._parse_members(parent)
        span = members[keys[-1]]
        remainder = self.text[parent.value_start + 1 : span.start] + self.text[span.end : parent.end - 1]
        if not remainder.strip(", \t\r\n"):
            if keys[:-1]:
                self.remove_value(keys[:-1])
            else:
                self._apply_replacements(_Replacement(parent.value_start + 1, parent.end - 1))
            return
        deletions = []
        if (comma_offset := self._find_comma_after(span)) is None and len(members) > 1:
            comma_offset = self._masked_text.rindex(",", 0, span.start)
        if comma_offset is not None:
            deletions.append(_Replacement(comma_offset, comma_offset + 1))
        # Also delete the preceding line break, unless that would join the following text to a line comment.
        whitespace_start = len(self.text[: span.start].rstrip())
        follows_comment = self._uncommented_text[whitespace_start - 1] == " "
        ends_line = re.match(r",?\r?\n", self.text[span.end : span.end + 3])
        deletions.append(_Replacement(span.start if follows_comment and not ends_line else whitespace_start, span.end))
        self._apply_replacements(*deletions)

    def _load_text(self, text: str) -> None:
        self.text = text if text.strip() else "{}" + self.newline
        self.data = self._parse_text(self.text)

    def _parse_text(self, text: str) -> Any:
        self._masked_text = self._uncommented_text = _STRING_OR_COMMENT_PATTERN.sub(_mask_comment, text)
        if self._allows_trailing_commas:
            self._masked_text = _STRING_OR_TRAILING_COMMA_PATTERN.sub(_mask_comment, self._masked_text)
        return json.loads(self._masked_text)

    def _find_comma_after(self, span: _Span) -> int | None:
        match = re.compile(r"\s*,").match(self._uncommented_text, span.end)
        return match and match.end() - 1

    def _find_deepest_span(self, keys: KeyPath) -> tuple[_Span, KeyPath]:
        """Return the span of the deepest existing value on the path `keys`, and the keys below it."""
        start = self._skip_separator(0)
        span = _Span(start, start, len(self._masked_text.rstrip()))
        while keys and (member := self._parse_members(span).get(keys[0])):
            span, keys = member, keys[1:]
        return span, keys

    def _parse_members(self, container: _Span) -> dict[str | int, _Span]:
        members: dict[str | int, _Span] = {}
        end = container.value_start + 1
        while (start := self._skip_separator(end)) < container.end - 1:
            key, end = _decode_value(self._masked_text, start)
            if self._masked_text[container.value_start] == "{":
                value_start = self._skip_separator(end)
                _, end = _decode_value(self._masked_text, value_start)
            else:
                key, value_start = len(members), start
            members[key] = _Span(start, value_start, end)
        return members

    def _append_member(self, container: _Span, key: str | int, value: Any) -> None:
        key_prefix = f"{json.dumps(key)}: " if isinstance(key, str) else ""
        last_member = max(self._parse_members(container).values(), default=None)
        if last_member and "\n" not in self.text[container.value_start : container.end]:
            member_text = f", {key_prefix}{json.dumps(value, ensure_ascii=False)}"
            self._apply_replacements(_Replacement(last_member.end, last_member.end, member_text))
            return
        indent = match[1] if (match := re.search(r'\n([ \t]+)"', self._masked_text)) else "  "
        outer_break = self.newline + self._get_line_indent(container.start)
        inner_break = self.newline + self._get_line_indent(last_member.start) if last_member else outer_break + indent
        value_text = json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", inner_break)
        member_text = inner_break + key_prefix + value_text
        offset = len(self.text[: container.end - 1].rstrip())  # after any trailing comment
        if last_member is None:
            self._apply_replacements(_Replacement(offset, container.end - 1, member_text + outer_break))
        elif self._find_comma_after(last_member):
            self._apply_replacements(_Replacement(offset, offset, member_text + ","))
        elif offset == last_member.end:
            self._apply_replacements(_Replacement(offset, offset, "," + member_text))
        else:
            comma = _Replacement(last_member.end, last_member.end, ",")
            self._apply_replacements(_Replacement(offset, offset, member_text), comma)

    def _skip_separator(self, offset: int) -> int:
        match = _SEPARATOR_PATTERN.match(self._masked_text, offset)
        return match.end() if match else offset

    def _get_line_indent(self, offset: int) -> str:
        line = self.text[self.text.rfind("\n", 0, offset) + 1 : offset]
        return line[: len(line) - len(line.lstrip())]

    def _apply_replacements(self, *replacements: _Replacement) -> None:
        text = self.text
        for replacement in sorted(replacements, reverse=True):
            text = text[: replacement.start] + replacement.text + text[replacement.end :]
        self._load_text(text)


def _has_member(container: Any, key: str | int) -> bool:
    return key < len(container) if isinstance(key, int) else key in container


def _is_equal_except(keys: KeyPath, old: Any, new: Any) -> bool:
    """Whether `old` and `new` are equal apart from the member at `keys`, which either may lack."""
    if not keys:
        return True
    key = keys[0]
    if isinstance(key, str):
        old, new = old or {}, new or {}
        return old | {key: None} == new | {key: None} and _is_equal_except(keys[1:], old.get(key), new.get(key))
    old, new = old or [], new or []
    if len(old) != len(new):
        shorter, longer = sorted((old, new), key=len)
        return bool(longer[:key] + longer[key + 1 :] == shorter)
    return old[:key] + old[key + 1 :] == new[:key] + new[key + 1 :] and _is_equal_except(keys[1:], old[key], new[key])


def _mask_comment(match: re.Match[str]) -> str:
    return match[0] if match[0].startswith('"') else re.sub(r"[^\n]", " ", match[0])


def nest_value(keys: KeyPath, value: Any) -> Any:
    for key in reversed(keys):
        value = {key: value} if isinstance(key, str) else [value]
    return value
