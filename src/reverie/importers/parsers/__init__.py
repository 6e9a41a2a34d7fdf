"""One parser module for each transcript format. Register a new parser in `reverie.importers.formats`."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.importers.parsers import (
        antigravity,
        base,
        chat_export,
        chatgpt,
        claude_ai,
        claude_code,
        codex,
        copilot,
        cursor,
        gemini_cli,
        kimi_code,
        plain,
        qwen_code,
        specstory,
        spooled_turn,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
