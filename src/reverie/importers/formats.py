"""The registry of transcript formats.

To add a transcript format, subclass `TranscriptParser` in a new module of `parsers/`, list the module in that package's
`__init__.py`, and add an entry to `TRANSCRIPT_FORMATS`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from reverie.importers import parsers


class TranscriptFormat(NamedTuple):
    description: str
    load_parser_class: Callable[[], type[parsers.base.TranscriptParser]]  # deferred: a hook imports one parser only
    signatures: list[set[str]]  # a record that has all keys of any one set is in this format
    is_identified_by_name: bool = False  # its conversations may have no id other than the file's name
    is_spooled: bool = False


class FileFormat(NamedTuple):
    name: str  # a key of TRANSCRIPT_FORMATS, EXPORT_FORMAT_NAME or one of MEMORY_STORE_FORMATS
    json_prefix: str | None = None  # where a JSON document has its records (see iter_json_items); None for JSON Lines


EXPORT_FORMAT_NAME = "reverie"
RULE_FILE_NAMES = {"claude.md", "claude.local.md", "agents.md", "agents.override.md", "gemini.md", "qwen.md"}
MEMORY_STORE_FORMATS = {
    "mcp-memory": [{"entityType", "observations"}, {"relationType", "from", "to"}],
    "mem0": [{"memory", "id", "hash"}, {"memory", "id", "created_at"}, {"memory", "id", "user_id"}],
}

# Detection tries the entries in this order.
TRANSCRIPT_FORMATS = {
    "chatgpt": TranscriptFormat(
        "ChatGPT exports",
        lambda: parsers.chatgpt.ChatGPTParser,
        [{"mapping", "current_node"}, {"mapping", "create_time"}],
    ),
    "claude-ai": TranscriptFormat(
        "claude.ai exports",
        lambda: parsers.claude_ai.ClaudeAIParser,
        [{"chat_messages"}],
    ),
    "gemini-cli": TranscriptFormat(
        "Gemini CLI transcripts",
        lambda: parsers.gemini_cli.GeminiCLIParser,
        [{"sessionId", "projectHash"}],
    ),
    "codex": TranscriptFormat(
        "Codex transcripts",
        lambda: parsers.codex.CodexParser,
        [{"type", "payload"}],
    ),
    "qwen-code": TranscriptFormat(
        "Qwen Code transcripts",
        lambda: parsers.qwen_code.QwenCodeParser,
        [{"type", "uuid", "provenance"}, {"type", "uuid", "systemPayload"}],
    ),
    "kimi-code": TranscriptFormat(
        "Kimi Code transcripts",
        lambda: parsers.kimi_code.KimiCodeParser,
        [{"type", "protocol_version"}, {"type", "input", "origin"}, {"type", "time", "event"}],
    ),
    "copilot": TranscriptFormat(
        "Copilot transcripts",
        lambda: parsers.copilot.CopilotParser,
        [{"type", "data", "id", "timestamp"}],
    ),
    "antigravity": TranscriptFormat(
        "Antigravity CLI transcripts",
        lambda: parsers.antigravity.AntigravityParser,
        [{"step_index", "source", "type"}],
    ),
    "claude-code": TranscriptFormat(
        "Claude Code transcripts",
        lambda: parsers.claude_code.ClaudeCodeParser,
        [{"type", "sessionId"}, {"type", "uuid"}, {"type", "leafUuid"}, {"type", "snapshot"}],
    ),
    "plain": TranscriptFormat(
        "role/content JSON Lines",
        lambda: parsers.plain.PlainParser,
        [{"role", "content"}, {"role", "text"}, {"messages"}],
        is_identified_by_name=True,
    ),
    "cursor": TranscriptFormat(
        "Cursor transcripts",
        lambda: parsers.cursor.CursorParser,
        [{"role", "message"}],
        is_identified_by_name=True,
    ),
    # These have no transcript files. Their hooks spool each turn, and the file is deleted once it is stored.
    "hermes": TranscriptFormat("", lambda: parsers.spooled_turn.SpooledTurnParser, [], is_spooled=True),
    "opencode": TranscriptFormat("", lambda: parsers.spooled_turn.SpooledTurnParser, [], is_spooled=True),
}


def is_rule_file(path: Path) -> bool:
    is_in_rule_directory = any(f"/{client}/rules/" in path.as_posix() for client in (".claude", ".cursor"))
    return path.name.lower() in RULE_FILE_NAMES or path.suffix.lower() == ".mdc" or is_in_rule_directory
