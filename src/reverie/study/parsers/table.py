"""Parser for cards in CSV or TSV, as saved by spreadsheets and by Anki's "Notes in Plain Text" export."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from reverie.errors import InvalidInput
from reverie.study.cloze import CLOZE_START_PATTERN
from reverie.study.matching import fold_text
from reverie.study.parsers.html_text import convert_html_to_text
from reverie.study.types import Deck, NoteInput, Relation

ROOT_DECK_NAME = "Reverie"  # the Anki deck that contains an export
SEPARATORS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "colon": ":", "space": " "}

# These limits were chosen by inspection.
MAX_SAMPLED_ROWS = 50
MAX_HEADER_SEARCH_ROWS = 10
MAX_TITLE_ROWS = 2  # rows of several cells above a header; with more, the "header" is a card

_COLUMN_NAMES_BY_ROLE = {
    "question": "question questions front q prompt term word text cloze 问题 题目 正面 单词",
    "answer": "answer answers back a definition meaning translation 答案 背面 释义 解释",
    "extra": "extra backextra example explanation 例句",
    "concept": "concept topic subject category 概念 主题 知识点",
    "deck": "deck 牌组",
    "tags": "tags tag 标签",
    "guid": "guid",
    "notetype": "notetype",
}
_ROLES_BY_COLUMN_NAME = {name: role for role, names in _COLUMN_NAMES_BY_ROLE.items() for name in names.split()}
_DIRECTIVE_PATTERN = re.compile(
    r"#(separator|html|tags|columns|deck|notetype|if matches|\w+ column):(.*)|\"?(sep)=(.)\"?$", re.I
)


class Row(NamedTuple):
    line_number: int  # of the row's first line
    cells: list[str]


@dataclass(frozen=True)
class TableOptions:
    """The caller's overrides of the detected layout."""

    columns: Sequence[str] = ()
    separator: str | None = None
    header: bool = False


def parse_table(text: str, options: TableOptions) -> Deck:
    directives, text = _split_directives(text)
    separator_name = options.separator or directives.get("separator") or directives.get("sep")
    separator = _parse_separator(separator_name) if separator_name else _detect_separator(text)
    return parse_rows(list(_iter_rows(text, separator)), options, directives, separator)


def parse_rows(rows: list[Row], options: TableOptions, directives: dict[str, str], separator: str) -> Deck:
    deck = Deck()
    if not rows:
        return deck
    is_anki_export, first_row = bool(directives.keys() - {"sep"}), rows[0]
    header_index = None if is_anki_export else find_header_index(rows)
    if header_index is None and options.header:
        header_index = 0
    elif (
        header_index is None
        and not is_anki_export
        and len(first_row.cells) > 1
        and all(map(_get_role, first_row.cells))
    ):
        header_index = 0  # such as "Concept,Definition"
        if not options.columns:
            deck.warnings.append("The header names no question, so the first column is used; --columns overrides this.")
    if header_index:
        deck.warnings.append(f"Skipped the text above the header on line {rows[header_index].line_number}.")
    elif header_index is None and not is_anki_export:
        deck.warnings.append(
            f"Found no header, so line {first_row.line_number} is a card; if it is a header, pass --header."
        )
    column_names, rows = ([], rows) if header_index is None else (rows[header_index].cells, rows[header_index + 1 :])
    if options.columns:
        roles = _parse_columns_option(options.columns)
    elif is_anki_export:
        roles = _parse_anki_roles(directives, separator, max(len(row.cells) for row in rows))
    else:
        roles = _assign_roles_by_name(column_names, deck.warnings) or _assign_roles_by_position(rows, deck.warnings)
    deck_relations: dict[tuple[str, str], Relation] = {}
    for row in rows:
        if row.cells != column_names:  # concatenated files repeat their header
            fields = _group_cells_by_role(row, roles, separator)
            _add_row(deck, deck_relations, fields, directives, f"line {row.line_number}")
    deck.relations += deck_relations.values()
    return deck


def find_header_index(rows: list[Row]) -> int | None:
    """Return the index of the row that names the columns. A title may precede it, but cards may not."""
    for index, row in enumerate(rows[:MAX_HEADER_SEARCH_ROWS]):
        roles = {*map(_get_role, filter(None, row.cells))}
        if "question" in roles and (roles & {"answer", "extra"} or (index == 0 and "" not in roles)):
            title_row_count = sum(len([*filter(None, cells)]) > 1 for _, cells in rows[:index])
            return index if title_row_count <= MAX_TITLE_ROWS else None
    return None


def _split_directives(text: str) -> tuple[dict[str, str], str]:
    """Return Anki's "#key:value" lines and Excel's "sep=;", and `text` with them replaced by blank lines."""
    directives, line_count, offset = {}, 0, 0
    for line in io.StringIO(text):
        if match := _DIRECTIVE_PATTERN.match(line):
            directives[(match[1] or match[3]).lower()] = match[4] or match[2].strip(" ")
        elif line.strip() and not (directives and line.startswith("# ")):
            break
        line_count, offset = line_count + 1, offset + len(line)
    return directives, "\n" * line_count + text[offset:]


def _parse_separator(name: str) -> str:
    separator = SEPARATORS.get(name.strip().rstrip(",;").lower(), name if len(name) == 1 else name.rstrip("\t"))
    if len(separator) != 1 or separator in '"\r\n':
        raise InvalidInput(f"separator must be one character or one of {', '.join(SEPARATORS)}; got {name!r}.")
    return separator


def _detect_separator(text: str) -> str:
    """Return the separator that yields a header, or else splits the most rows. Only tab wins a tie."""

    def score_separator(separator: str) -> tuple[int, int]:
        sample: list[Row] = []
        with suppress(InvalidInput):
            sample.extend(islice(_iter_rows(text, separator), MAX_SAMPLED_ROWS))
        split_rows = [cells for _, cells in sample if len(cells) > 1]
        header_index = find_header_index(sample)
        # A wrong separator leaves unbalanced quotes in the cells.
        balanced_count = sum(not any(cell.count('"') % 2 for cell in cells) for cells in split_rows)
        return 0 if header_index is None else len(sample[header_index].cells), len(split_rows) + balanced_count

    scores = {separator: score_separator(separator) for separator in "\t,;|"}
    best = [separator for separator in scores if scores[separator] == max(scores.values())]
    if len(best) > 1 and "\t" not in best:
        raise InvalidInput(f"The separator could be {best[0]!r} or {best[1]!r}; specify it with --separator.")
    return best[0]


def _iter_rows(text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=separator != " ", strict=True)
    line_number = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(line_number, cells)
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(
            f'line {line_number}: A quoted cell is malformed ({error}); close its quotes, and write an inner " as "".'
        ) from None


def _normalize_column_name(name: str) -> str:
    return re.sub(r"[\W_]", "", fold_text(name))


def _get_role(column_name: str) -> str:
    """Return "" for an unknown name."""
    return _ROLES_BY_COLUMN_NAME.get(_normalize_column_name(column_name), "")


def _parse_columns_option(columns: Sequence[str]) -> list[str]:
    roles = ["-" if name.strip() in ("", "-") else _get_role(name) for name in columns]
    if "" in roles or "question" not in roles:
        raise InvalidInput(
            f"columns must include question, and each must be one of {', '.join(_COLUMN_NAMES_BY_ROLE)}, "
            f"or - to ignore it; got {','.join(columns)!r}."
        )
    return roles


def _parse_anki_roles(directives: dict[str, str], separator: str, column_count: int) -> list[str]:
    """By default, a note's first field is its question and the others form its answer."""
    roles = [_get_role(name) for name in directives.get("columns", "").split(separator)]
    roles += [""] * (column_count - len(roles))
    for role in ("guid", "notetype", "deck", "tags"):
        if number := directives.get(f"{role} column", "").strip(f"\t{separator}"):
            if not (number.isdecimal() and len(number) < 6 and int(number) > 0):
                raise InvalidInput(f"#{role} column must be a column number, starting at 1; got {number!r}.")
            if int(number) <= len(roles):
                roles[int(number) - 1] = role
    if "question" not in roles and "" in roles:
        roles[roles.index("")] = "question"
    return [role or "answer" for role in roles]


def _assign_roles_by_name(column_names: list[str], warnings: list[str]) -> list[str]:
    """Return [] if the names are not a known header. Among question names, the first listed synonym wins."""
    if find_header_index([Row(0, column_names)]) is None:
        return []
    normalized_names = [*map(_normalize_column_name, column_names)]
    synonyms = _COLUMN_NAMES_BY_ROLE["question"].split()
    question_index = next(normalized_names.index(name) for name in synonyms if name in normalized_names)
    roles = [
        role if role != "question" or index == question_index else ""
        for index, role in enumerate(map(_get_role, column_names))
    ]
    if unknown_names := [name for name, role in zip(column_names, roles, strict=True) if name and not role]:
        warnings.append(f"Skipped the columns {', '.join(unknown_names)}; --columns assigns them a role.")
    return [role or ("-" if name else "") for name, role in zip(column_names, roles, strict=True)]


def _assign_roles_by_position(rows: list[Row], warnings: list[str]) -> list[str]:
    if all(len(cells) == 3 for _, cells in rows) and any(cells[2] for _, cells in rows):
        warnings.append("Read the third column as tags; --columns overrides this.")
        return ["question", "answer", "tags"]
    empty_column_count = min((next(index for index, cell in enumerate(cells) if cell) for _, cells in rows), default=0)
    return [""] * empty_column_count + ["question", "answer"]


def _group_cells_by_role(row: Row, roles: list[str], separator: str) -> dict[str, list[str]]:
    fields: dict[str, list[str]] = {role: [] for role in (*_COLUMN_NAMES_BY_ROLE, "-")}
    for index, cell in enumerate(row.cells):
        role = roles[index] if index < len(roles) else ""
        if cell and not role and index:  # an unnamed first column is a data frame's index
            raise InvalidInput(
                f"line {row.line_number}: Column {index + 1} ({cell[:40]!r}) has no role. Quote a cell that contains "
                f"{separator!r}, or name the columns, as in --columns question,answer,-,tags."
            )
        if cell and role:
            fields[role].append(cell)
    return fields


def _add_row(
    deck: Deck,
    deck_relations: dict[tuple[str, str], Relation],
    fields: dict[str, list[str]],
    directives: dict[str, str],
    location: str,
) -> None:
    """Add the row's notes to `deck`, and the hierarchy of its Anki deck to `deck_relations`."""

    def get_field(role: str) -> str:
        return next(iter(fields[role]), directives.get(role, "")).strip()

    to_text = convert_html_to_text if directives.get("html", "").lower().startswith("true") else str
    question = to_text("\n".join(fields["question"]))
    answers = [to_text(answer).strip() for answer in fields["answer"] + fields["extra"]]
    if not CLOZE_START_PATTERN.search(question) and (cloze_fields := list(filter(CLOZE_START_PATTERN.search, answers))):
        # A note type may put an id or a title before its cloze field.
        question, answers = (
            "\n\n".join(cloze_fields),
            [question, *(item for item in answers if item not in cloze_fields)],
        )
    has_reverse = "and reversed" in (note_type := get_field("notetype").lower())
    if "optional reversed" in note_type:
        answers, has_reverse = answers[:1], len(answers) > 1
    deck_path = [part for part in map(str.strip, get_field("deck").split("::")) if part]
    if deck_path[:1] in ([ROOT_DECK_NAME], ["Default"]):
        del deck_path[0]
    deck_names = list(accumulate(deck_path, "{}::{}".format))
    for parent, child in pairwise(deck_names):
        deck_relations.setdefault((child, parent), Relation(child, "part_of", parent, location))
    concept = get_field("concept") or (deck_names[-1] if deck_names else None)
    tags = re.split(r"[\s,;，]+", " ".join([*fields["tags"], directives.get("tags", "")]))
    answer, guid = "\n\n".join(filter(None, answers)), get_field("guid") or None
    deck.notes.append(NoteInput(question, answer, concept, tags, guid, location))
    if has_reverse:
        deck.notes.append(NoteInput(answer, question, concept, tags, guid and f"{guid}:reversed", location))
