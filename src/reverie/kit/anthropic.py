"""A back end for Anthropic's memory tool, in which each file is a memory. Needs the extra `anthropic`."""

import posixpath
from typing import override

from anthropic.lib.tools import BetaFunctionToolResultType, ToolError
from anthropic.tools.memory import BetaAbstractMemoryTool
from anthropic.types import beta

from reverie import ReverieError
from reverie.kit.agent_memory import AgentMemory
from reverie.kit.items import ItemStore, get_item_content

ROOT_PATH = "/memories"


class ReverieMemoryTool(BetaAbstractMemoryTool):
    def __init__(self, memory: AgentMemory) -> None:
        super().__init__()
        self._items = ItemStore(memory, "file:")

    @override
    def execute(self, command: beta.BetaMemoryTool20250818Command) -> BetaFunctionToolResultType:
        try:
            return super().execute(command)
        except ReverieError as error:
            raise ToolError(str(error)) from error

    @override
    def view(self, command: beta.BetaMemoryTool20250818ViewCommand) -> str:
        path = _normalize_path(command.path)
        files = self._read_tree(path)
        if path not in files:
            return "\n".join([f"Files in {path}:", *(f"{len(text)}\t{name}" for name, text in sorted(files.items()))])
        first_line, last_line = command.view_range or (1, -1)
        lines = list(enumerate(files[path].splitlines(), 1))[
            max(first_line - 1, 0) : None if last_line < 0 else last_line
        ]
        return "\n".join(f"{number:6}\t{line}" for number, line in lines)

    @override
    def create(self, command: beta.BetaMemoryTool20250818CreateCommand) -> str:
        path = _normalize_path(command.path)
        if path == ROOT_PATH or self._items.get_items(f"{path}/"):
            raise ToolError(f"{path} is a directory.")
        self._items.put_item(path, command.file_text)
        return f"Created {path}."

    @override
    def str_replace(self, command: beta.BetaMemoryTool20250818StrReplaceCommand) -> str:
        text = self._read_file(path := _normalize_path(command.path))
        if (match_count := text.count(command.old_str)) != 1:
            raise ToolError(f"old_str must occur exactly once in {path}, but occurs {match_count} times.")
        self._items.put_item(path, text.replace(command.old_str, command.new_str))
        return f"Edited {path}."

    @override
    def insert(self, command: beta.BetaMemoryTool20250818InsertCommand) -> str:
        lines = self._read_file(path := _normalize_path(command.path)).splitlines()
        if not 0 <= command.insert_line <= len(lines):
            raise ToolError(f"insert_line must be from 0 to {len(lines)}; received {command.insert_line}.")
        lines.insert(command.insert_line, command.insert_text.removesuffix("\n"))
        self._items.put_item(path, "\n".join(lines))
        return f"Edited {path}."

    @override
    def delete(self, command: beta.BetaMemoryTool20250818DeleteCommand) -> str:
        if (path := _normalize_path(command.path)) == ROOT_PATH:
            raise ToolError(f"{ROOT_PATH} itself cannot be deleted.")
        for name in self._read_tree(path):
            self._items.delete_item(name)
        return f"Deleted {path}."

    @override
    def rename(self, command: beta.BetaMemoryTool20250818RenameCommand) -> str:
        old_path, new_path = _normalize_path(command.old_path), _normalize_path(command.new_path)
        if (
            ROOT_PATH in (old_path, new_path)
            or self._items.find_item(new_path)
            or self._items.get_items(f"{new_path}/")
        ):
            raise ToolError(f"old_path must be below {ROOT_PATH}, and new_path ({new_path}) must not exist.")
        for name, text in self._read_tree(old_path).items():
            self._items.put_item(new_path + name.removeprefix(old_path), text)
            self._items.delete_item(name)
        return f"Renamed {old_path} to {new_path}."

    def _read_tree(self, path: str) -> dict[str, str]:
        """Return the text of the file `path`, or of each file below the directory `path`."""
        items = {name: item for name, item in self._items.get_items(path).items() if f"{name}/".startswith(f"{path}/")}
        if not items and path != ROOT_PATH:
            raise ToolError(f"{path} does not exist.")
        # A memory is stored without its final newline.
        texts = {name: get_item_content(item) for name, item in items.items()}
        return {name: text and f"{text}\n" for name, text in texts.items()}

    def _read_file(self, path: str) -> str:
        if (text := self._read_tree(path).get(path)) is None:
            raise ToolError(f"{path} is a directory.")
        return text


def _normalize_path(path: str) -> str:
    normalized_path = posixpath.normpath(path)
    if not f"{normalized_path}/".startswith(f"{ROOT_PATH}/") or not path.isprintable():
        raise ToolError(f"path must be in {ROOT_PATH}; received {path!r}.")
    return normalized_path
