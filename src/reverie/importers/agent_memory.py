"""Import of Claude Code's memory directory: each topic becomes a draft, and its body an assistant's message."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from reverie.errors import InvalidInput
from reverie.importers.files import iter_lines, parse_json_line
from reverie.importers.markdown import MarkdownBlock, iter_statements
from reverie.importers.note_files import NoteParser
from reverie.importers.statements import Statement, StatementFile

# These bound the search for a project's working directory.
MAX_SAMPLED_TRANSCRIPTS = 5
MAX_SAMPLED_LINES = 20


def parse_agent_memory(parser: NoteParser) -> StatementFile:
    document = parser.document
    _set_project_scope(parser)
    if kind := document.find_topic_kind():
        parser.add_passages("assistant", with_metadata=False)
        blocks = [MarkdownBlock(str(document.front_matter.values["description"]) or document.extract_text(), 1)]
    else:  # the index file, where a line that links to a topic duplicates it
        all_blocks = iter_statements(document.extract_text())
        blocks = [block for block in all_blocks if not re.match(r"\[.*?\]\(\S+\.md\)", block.text)]
    statements = [
        Statement(
            block.format_statement(),
            parser.path,
            block.line,
            parser.timestamp,
            format_1_text=block.text,
            item_text=block.text,
        )
        for block in blocks
    ]
    return StatementFile(document.path, parser.job.get_effective_scope(parser.scope), kind or "fact", statements)


def _set_project_scope(parser: NoteParser) -> None:
    """Claude Code stores a project's memory in projects/<slug>/memory, beside its transcripts."""
    path = parser.document.path
    slug_directory = path.parent.parent
    if path.parent.name != "memory" or slug_directory.parent.name != "projects":
        return
    if directory := _find_recorded_directory(slug_directory):
        parser.set_working_directory(str(directory))
    else:
        parser.set_project_slug(slug_directory.name)


def _find_recorded_directory(slug_directory: Path) -> str | None:
    """Return the working directory recorded by a transcript in `slug_directory`."""
    for transcript_path in islice(slug_directory.glob("*.jsonl"), MAX_SAMPLED_TRANSCRIPTS):
        with suppress(OSError, InvalidInput), transcript_path.open("rb") as stream:
            for line, size in islice(iter_lines(stream), MAX_SAMPLED_LINES):
                if directory := parse_json_line(line, size).get("cwd"):
                    return str(directory)
    return None
