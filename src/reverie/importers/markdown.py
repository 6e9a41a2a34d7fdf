"""Splitting of Markdown into statements or passages, each with its line number and enclosing headings."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, override

import yaml
from markdown_it import MarkdownIt

from reverie.errors import TooLarge

MAX_FRONT_MATTER_CHARS = 65_536
# These limits were chosen by inspection.
MAX_CONTEXT_CHARS = 200  # of one heading or lead-in that is repeated in each of its statements
MAX_BOLD_HEADING_CHARS = 30
TARGET_PASSAGE_CHARS = 1_000

_PARSER = MarkdownIt("commonmark").enable("table").disable("inline")
_CODE_TOKEN_TYPES = ("fence", "code_block")
_BOLD_HEADING_TAG = "h7"
_BOLD_HEADING_PATTERN = re.compile(rf"(?:\*\*|__)([^*_\n.!。！]{{1,{MAX_BOLD_HEADING_CHARS}}})(?:\*\*|__)[:：]?")
_PLACEHOLDER_HEADING_PATTERN = re.compile(r"[!-~]+|\S{1,4}")  # one word, over an empty section
_LIST_MARKER_PATTERN = re.compile(r"\s*(?:[-+*]|(\d+[.)]))\s*")
_SENTENCE_BOUNDARY_PATTERN = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])(?=.)")


@dataclass
class MarkdownBlock:
    text: str
    line: int
    headings: tuple[str, ...] = ()
    lead_in: str = ""  # of a list item: the sentence that introduces its list
    ordinal: str = ""  # of an ordered list's item, such as "2."

    def format_statement(self) -> str:
        """Return the text with the context that it needs to be read alone."""
        heading_path = format_heading_path(self.headings)
        return " ".join(filter(None, [heading_path and f"{heading_path}:", self.lead_in, self.ordinal, self.text]))


class FrontMatter(NamedTuple):
    values: dict[str, Any]  # with scalars as strings
    source: str


class _LoaderWithoutAliases(yaml.BaseLoader):
    """Nested aliases expand exponentially."""

    @override
    def fetch_alias(self) -> None:
        raise yaml.YAMLError


def format_heading_path(headings: tuple[str, ...]) -> str:
    return " › ".join(heading[:MAX_CONTEXT_CHARS].rstrip(":：") for heading in headings if heading)


def split_front_matter(text: str) -> tuple[FrontMatter, str]:
    """Return the YAML front matter, and `text` with it replaced by blank lines."""
    if not (match := re.match(r"---[ \t]*\n([\w -]+:.*?\n)---[ \t]*(?:\n|$)", text, re.DOTALL)):
        return FrontMatter({}, ""), text
    if len(match[1]) > MAX_FRONT_MATTER_CHARS:
        raise TooLarge(f"front matter of over {MAX_FRONT_MATTER_CHARS:,} characters")
    # Agents and editors write unquoted values that contain colons or start with "*", which YAML rejects.
    values: Any = {
        key: re.findall(r"(?m)^ *- +(.+)$", items) or value
        for key, value, items in re.findall(r"(?m)^ *(\w+): *(.*)$((?:\n *- .+$)*)", match[1])
    }
    with suppress(yaml.YAMLError, RecursionError):
        values = yaml.load(match[1], _LoaderWithoutAliases)
    body = "\n" * match[0].count("\n") + text[match.end() :]
    return FrontMatter(values if isinstance(values, dict) else {}, match[1].strip()), body


def iter_statements(text: str) -> Iterator[MarkdownBlock]:
    """Yield each paragraph and top-level list item, with the lead-in of its list and the code that follows it."""
    lead_in = ""
    for (is_list_item, block), (is_before_item, next_block) in pairwise([*_iter_joined_blocks(text), (False, None)]):
        assert block is not None
        is_same_section = next_block is not None and next_block.headings == block.headings
        if is_list_item:
            yield replace(block, lead_in=lead_in)
            lead_in = lead_in if is_same_section else ""
            continue
        lead_in = _extract_lead_in(block.text) if is_before_item and is_same_section else ""
        if lead_in != block.text or lead_in.rstrip("*_").endswith((".", "!", "。", "！")):
            yield block


def _extract_lead_in(paragraph: str) -> str:
    """Return the paragraph before a list, or its last sentence if it is long. It may negate or restrict every item."""
    if paragraph.rstrip().endswith(("```", "|")):
        return ""
    if len(paragraph) <= MAX_CONTEXT_CHARS:
        return paragraph
    return _SENTENCE_BOUNDARY_PATTERN.split(paragraph[-4 * MAX_CONTEXT_CHARS :])[-1]


def _iter_joined_blocks(text: str) -> Iterator[tuple[bool, MarkdownBlock]]:
    """Yield (is_list_item, block). Code, and a paragraph after a colon, are joined to the preceding block."""
    group: list[MarkdownBlock] = []
    is_list_item = False
    for token_type, block in _iter_blocks(text):
        if token_type == "heading_open" and _PLACEHOLDER_HEADING_PATTERN.fullmatch(block.text):
            continue
        if group and group[0].headings == block.headings and token_type != "heading_open":
            is_after_colon = group[-1].text.rstrip("*_").endswith((":", "："))
            if token_type in _CODE_TOKEN_TYPES or (is_after_colon and token_type != "list_item_open"):
                group.append(block)
                continue
        if group:
            yield is_list_item, replace(group[0], text="\n".join(member.text for member in group))
        group, is_list_item = [block], token_type == "list_item_open"
    if group:
        yield is_list_item, replace(group[0], text="\n".join(member.text for member in group))


def iter_passages(text: str) -> Iterator[MarkdownBlock]:
    """Yield consecutive blocks of one section, merged up to about TARGET_PASSAGE_CHARS."""
    passage: MarkdownBlock | None = None
    for token_type, block in _iter_blocks(text, bold_headings=False):
        block.text = "- " + block.text if token_type == "list_item_open" else block.text
        is_continuation = passage and passage.headings == block.headings and token_type != "heading_open"
        if passage and is_continuation and len(passage.text) + len(block.text) <= TARGET_PASSAGE_CHARS:
            passage.text += "\n" + block.text
            continue
        if passage:
            yield passage
        passage = block
    if passage:
        yield passage


def _iter_blocks(text: str, *, bold_headings: bool = True) -> Iterator[tuple[str, MarkdownBlock]]:
    """Yield the token type and content of each top-level block and list item.

    A heading is a block only if its text would otherwise be lost: it has no content, or is too long to repeat.
    """
    headings_by_tag: dict[str, str] = {}
    unused_heading: MarkdownBlock | None = None
    for token_type, tag, block in _iter_raw_blocks(text):
        if bold_headings and token_type == "paragraph_open" and (match := _BOLD_HEADING_PATTERN.fullmatch(block.text)):
            token_type, tag, block.text = "heading_open", _BOLD_HEADING_TAG, match[1]
        if token_type != "heading_open":
            unused_heading = None
            yield token_type, replace(block, headings=tuple(headings_by_tag.values()))
            continue
        if unused_heading and tag <= max(headings_by_tag):
            yield token_type, unused_heading
        headings_by_tag = {outer_tag: title for outer_tag, title in headings_by_tag.items() if outer_tag < tag}
        unused_heading = replace(block, headings=tuple(headings_by_tag.values()))
        headings_by_tag[tag] = block.text
        if len(block.text) > MAX_CONTEXT_CHARS:
            yield token_type, unused_heading
            unused_heading = None
    if unused_heading:
        yield "heading_open", unused_heading


def _iter_raw_blocks(text: str) -> Iterator[tuple[str, str, MarkdownBlock]]:
    lines, tokens = text.split("\n"), _PARSER.parse(text)
    for index, token in enumerate(tokens):
        is_list_item = token.type == "list_item_open"
        is_top_level = token.level == (1 if is_list_item else 0)
        if token.map is None or not is_top_level or token.type in ("hr", "bullet_list_open", "ordered_list_open"):
            continue
        content, ordinal = "\n".join(line.rstrip() for line in lines[slice(*token.map)]), ""
        if token.type == "heading_open":
            content = tokens[index + 1].content
        elif is_list_item and (marker := _LIST_MARKER_PATTERN.match(content)):
            first_line, _, remainder = content[marker.end() :].partition("\n")
            content, ordinal = f"{first_line}\n{textwrap.dedent(remainder)}", marker[1] or ""
        if token.type not in _CODE_TOKEN_TYPES:
            content = re.sub(r"(?s)(?<!`)<!--.*?(?:-->|$)|\A</[\w-]+>\Z", "", content)
        is_heading = token.type == "heading_open"  # one of symbols alone, such as a cross mark, has meaning too
        if content.strip() and (is_heading or any(character.isalnum() for character in content)):
            yield token.type, token.tag, MarkdownBlock(content.strip(), token.map[0] + 1, ordinal=ordinal)
