"""Reading a card file and selecting its parser by suffix."""

from pathlib import Path

from reverie.errors import InvalidInput, TooLarge
from reverie.study.parsers.json_export import parse_json_export
from reverie.study.parsers.markdown import parse_markdown
from reverie.study.parsers.table import TableOptions, parse_table
from reverie.study.types import Deck

MAX_FILE_BYTES = 200_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
MARKDOWN_SUFFIXES = (".md", ".markdown")
_ENCODING_HINT = 'save the file as UTF-8 ("CSV UTF-8" in Excel).'


def load_deck(path: Path, options: TableOptions) -> Deck:
    suffix = path.suffix.lower()
    if suffix not in (*TABLE_SUFFIXES, *MARKDOWN_SUFFIXES, ".json"):
        raise InvalidInput(
            f"The suffix must be .md, .csv, .tsv, .txt or .json; got {suffix!r}. "
            'In Anki, export "Notes in Plain Text"; in a spreadsheet, save as CSV.'
        )
    text = _read_text(path)
    if suffix == ".json":
        return parse_json_export(text)
    deck = parse_markdown(text) if suffix in MARKDOWN_SUFFIXES else parse_table(text, options)
    if not (deck.notes or deck.relations):
        raise InvalidInput('The file has no cards. Write a question and an answer in two columns, or as "Q:" and "A:".')
    return deck


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TooLarge(f"The file is larger than {MAX_FILE_BYTES // 10**6} MB; split it.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InvalidInput(f"{error.strerror}.") from None
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"line {line_number}: The text is not UTF-8; {_ENCODING_HINT}") from None
    if "\0" in text:
        raise InvalidInput(f"The file contains NUL bytes, as UTF-16 and binary files do; {_ENCODING_HINT}")
    return text
