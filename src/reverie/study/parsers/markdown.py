"""Parser for cards in Markdown notes. Headings become concepts, and other prose is skipped."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from reverie.errors import InvalidInput
from reverie.study.cloze import CLOZE_START_PATTERN
from reverie.study.parsers.table import Row, TableOptions, find_header_index, parse_rows
from reverie.study.types import Deck, NoteInput, Relation

MAX_REPORTED_LOCATIONS = 5

_BULLET_PATTERN = r"\s*(?:[-*+]\s+|\d+[.)]\s+)?"
_LABELS_BY_ROLE = {
    "question": "q|question|问|问题",
    "answer": "a|answer|答|答案",
    "tags": "tags?|标签",
    "prerequisite": "requires|prerequisites?|前置",
    "part_of": "part of|属于",
    "related": "related|相关",
    "aliases": "alias(?:es)?|别名",
}
_LABEL_GROUPS = "|".join(f"(?P<{role}>{labels})" for role, labels in _LABELS_BY_ROLE.items())
_LABEL_PATTERN = re.compile(
    rf"{_BULLET_PATTERN}(?P<bold>\*\*|__)?(?:{_LABEL_GROUPS})"
    r"(?(bold)(?:[:：](?P=bold)|(?P=bold)[:：])|\s?[:：](?!:))\s*",
    re.IGNORECASE,
)
_SEPARATOR_PATTERN = re.compile(r"`[^`]*`|(\s::(?:\s|$))")  # the first alternative skips inline code
_FRONT_MATTER_PATTERN = re.compile(r"\A\s*---[ \t]*\n\w[\w -]+:.*?\n---[ \t]*\n", re.DOTALL)


def parse_markdown(text: str) -> Deck:
    if (match := _FRONT_MATTER_PATTERN.match(text)) and not re.search(r"(?im)^(q|question):", match[0]):
        text = "\n" * match[0].count("\n") + text[match.end() :]
    blocks, builder, resume_index = _BlockIndex(text), _DeckBuilder(), 0
    for index, line in enumerate(blocks.lines):
        builder.location = f"line {index + 1}"
        if index < resume_index:
            continue
        if index in blocks.headings:
            level, title, resume_index = blocks.headings[index]
            is_question = title.endswith(("?", "？")) and blocks.has_answer(resume_index)
            builder.add_heading(level, title, is_question=is_question)
        elif index in blocks.thematic_breaks:
            builder.end_note()
        elif not builder.has_question_label and find_header_index(rows := blocks.tables.get(index, [])) == 0:
            builder.add_table(rows)
            resume_index = rows[-1].line_number
        else:
            builder.add_line(line, is_code=index in blocks.code_lines)
    return builder.finish_deck()


class _Heading(NamedTuple):
    level: int
    title: str
    next_line_index: int


class _BlockIndex:
    """The CommonMark headings, thematic breaks, code and tables of a text, by zero-based line index."""

    def __init__(self, text: str) -> None:
        from markdown_it import MarkdownIt

        self.lines = [line.rstrip() for line in text.split("\n")]
        self.headings: dict[int, _Heading] = {}
        self.tables: dict[int, list[Row]] = {}
        self.thematic_breaks: set[int] = set()
        self.code_lines: set[int] = set()
        tokens = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline").parse(text)
        for token, next_token in pairwise([*tokens, *tokens[-1:]]):
            start, stop = token.map or (0, 0)
            match token.type:
                case "fence":
                    self.code_lines.update(range(start, stop))
                    if stop - start == 1 or not self.lines[stop - 1].endswith(token.markup):
                        raise InvalidInput(f"line {start + 1}: The code block is not closed; add {token.markup}.")
                case "hr":
                    self.thematic_breaks.add(start)
                case "heading_open":
                    self._add_heading(int(token.tag[1]), next_token.content, start, stop)
                case "table_open":
                    rows = self.tables[start] = []
                case "tr_open":
                    rows.append(Row(start + 1, []))
                case "th_open" | "td_open":
                    rows[-1].cells.append(next_token.content)

    def _add_heading(self, level: int, title: str, start: int, stop: int) -> None:
        if stop - start <= 2 and not _has_card_syntax(title):
            self.headings[start] = _Heading(level, title, stop)
        elif stop - start == 1:
            self.lines[start] = title
        else:
            self.thematic_breaks.add(stop - 1)  # CommonMark parses a card directly above "---" as a heading

    def has_answer(self, start: int) -> bool:
        """Whether the first non-blank line from `start` is an answer, rather than a card or another section."""
        index = next((index for index in range(start, len(self.lines)) if self.lines[index]), None)
        if index is None or index in self.headings or index in self.thematic_breaks or index in self.tables:
            return False
        label = _LABEL_PATTERN.match(self.lines[index])
        return bool(label and label["answer"]) or not _has_card_syntax(self.lines[index])


def _has_card_syntax(line: str) -> bool:
    return bool(_LABEL_PATTERN.match(line) or CLOZE_START_PATTERN.search(line) or _find_separator(line))


def _find_separator(line: str) -> re.Match[str] | None:
    return next((match for match in _SEPARATOR_PATTERN.finditer(line) if match[1]), None)


@dataclass
class _DeckBuilder:
    """A "Q:" note ends at the next card, heading or break. An unlabeled cloze ends with its paragraph or item."""

    deck: Deck = field(default_factory=Deck)
    location: str = ""
    heading_stack: list[tuple[int, str]] = field(default_factory=list)  # level, title
    question_lines: list[str] = field(default_factory=list)
    answer_lines: list[str] = field(default_factory=list)
    has_question_label: bool = False
    note_location: str = ""
    skipped_locations: list[str] = field(default_factory=list)

    @property
    def concept(self) -> str | None:
        return self.heading_stack[-1][1] if self.heading_stack else None

    def add_heading(self, level: int, title: str, *, is_question: bool) -> None:
        self.end_note()
        self.heading_stack = [heading for heading in self.heading_stack if heading[0] < level]
        if is_question:
            self._start_question(title)
            self.answer_lines = [""]
        elif title := re.sub(r"^(\*\*|__|`)(.+)\1$", r"\2", title):
            if self.concept and self.concept.casefold() != title.casefold():
                self.deck.relations.append(Relation(title, "part_of", self.concept, self.location))
            self.heading_stack.append((level, title))

    def add_table(self, rows: list[Row]) -> None:
        self.end_note()
        table_deck = parse_rows([row for row in rows if any(row.cells)], TableOptions(), {}, "|")
        for note in table_deck.notes:
            note.concept = note.concept or self.concept
        self.deck.notes += table_deck.notes
        self.deck.relations += table_deck.relations
        self.deck.warnings += table_deck.warnings

    def add_line(self, line: str, *, is_code: bool) -> None:
        label = None if is_code else _LABEL_PATTERN.match(line)
        is_continuation = self.has_question_label and (not self.answer_lines or self.answer_lines[-1])
        content = re.sub(_BULLET_PATTERN, "", line, count=1)
        role = next((role for role in _LABELS_BY_ROLE if label and label[role]), "")
        if label and (role in ("question", "answer", "tags") or not is_continuation):
            self._add_labeled_line(role, line[label.end() :])
        elif is_code or is_continuation or (self.has_question_label and not _has_card_syntax(line)):
            self._append_line(line)
        elif not line:
            self.end_note()
        elif not CLOZE_START_PATTERN.search(line) and (separator := _find_separator(content)):
            self.end_note()
            self._add_note(content[: separator.start()], content[separator.end() :], self.location)
        elif self.has_question_label or content != line.lstrip():
            self.end_note()
            self._append_line(content)
        else:
            self._append_line(line)

    def end_note(self) -> None:
        question = "\n".join(self.question_lines)
        if self.has_question_label or CLOZE_START_PATTERN.search(question):
            self._add_note(question, "\n".join(self.answer_lines), self.note_location)
        elif question.strip():
            self.skipped_locations.append(self.note_location)
        self.question_lines, self.answer_lines, self.has_question_label = [], [], False

    def finish_deck(self) -> Deck:
        self.end_note()
        if self.skipped_locations:
            locations = ", ".join(self.skipped_locations[:MAX_REPORTED_LOCATIONS])
            suffix = " and more" if len(self.skipped_locations) > MAX_REPORTED_LOCATIONS else ""
            self.deck.warnings.append(f"Skipped text that is not a card: {locations}{suffix}.")
        # A heading with no cards or explicit relations below it does not become a concept.
        used_concepts = {note.concept for note in self.deck.notes} | self.deck.aliases.keys()
        for relation in reversed(self.deck.relations):
            if relation.source in used_concepts:
                used_concepts.add(relation.target)
        self.deck.relations = [
            relation
            for relation in self.deck.relations
            if relation.source in used_concepts or relation.kind != "part_of"
        ]
        return self.deck

    def _start_question(self, text: str) -> None:
        self.question_lines, self.note_location, self.has_question_label = [text], self.location, True

    def _append_line(self, line: str) -> None:
        if not self.question_lines:
            self.note_location = self.location
        is_blank_after_question = self.has_question_label and not line and not self.answer_lines
        if is_blank_after_question and CLOZE_START_PATTERN.search("".join(self.question_lines)):
            self.answer_lines.append(line)  # a cloze needs no "A:", so a blank line may end it
        else:
            (self.answer_lines or self.question_lines).append(line)

    def _add_note(self, question: str, answer: str, location: str) -> None:
        self.deck.notes.append(NoteInput(question, answer, self.concept, source_location=location))

    def _add_labeled_line(self, role: str, value: str) -> None:
        if role == "answer":
            if not self.has_question_label or any(self.answer_lines):
                raise InvalidInput(f'{self.location}: The answer has no question; put "Q:" before it.')
            self.answer_lines = [value]
            return
        self.end_note()
        if role == "question":
            self._start_question(value)
        elif role == "tags":
            if self.deck.notes and self.deck.notes[-1].concept == self.concept:
                self.deck.notes[-1].tags += re.split(r"[\s,，]+", value.replace("#", " ").strip())
            else:
                self.skipped_locations.append(self.location)
        elif self.concept:
            self._add_concept_metadata(self.concept, role, re.split(r"[,，、]", re.sub(r"\[\[|]]", "", value)))
        else:
            raise InvalidInput(f"{self.location}: The line describes a concept; put it under the concept's heading.")

    def _add_concept_metadata(self, concept: str, role: str, names: list[str]) -> None:
        aliases = self.deck.aliases.setdefault(concept, [])
        for name in filter(None, map(str.strip, names)):
            if role == "aliases":
                aliases.append(name)
            elif role == "prerequisite":
                self.deck.relations.append(Relation(name, "prerequisite", concept, self.location))
            else:
                self.deck.relations.append(
                    Relation(concept, "related" if role == "related" else "part_of", name, self.location)
                )
