"""Matches a tool call against the triggers of the memories, without opening the vault.

This module runs before every tool call, so it must import little. It reads the files that `trigger_files` writes.
"""

import json
import os
import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from reverie import context, filesystem, scopes
from reverie.context.markup import MAX_CONTEXT_BYTES, count_bytes, wrap_lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    class Trigger(TypedDict):
        ids: list[str]  # the memory, then its counterparts
        lines: list[str]
        paths: list[str]
        commands: list[str]
        enforce: bool
        expires_at: float | None
        loaded_by: list[str]  # the clients that load its file themselves


DENIAL_PREFIX = "The person's rule forbids this call. Only they can change it, so ask them if it is in the way.\n"
MAX_GLOB_ALTERNATIVES = 256
MARKER_RETENTION_SECONDS = 30 * 86_400
_BRACES_PATTERN = re.compile(r"\{([^{}]*,[^{}]*)\}")


class ToolCall:
    """`file_paths` and the paths in `command_line` are relative to `working_directory`."""

    def __init__(
        self, command_line: str, file_paths: Sequence[str], working_directory: str, project_directory: str
    ) -> None:
        self._working_directory = Path(working_directory)
        root = scopes.find_checkout_root(project_directory) or Path(project_directory).resolve()
        # The agent may work in another worktree of the project.
        self._roots = {root, scopes.find_checkout_root(working_directory) or root}
        self._commands, redirected_paths = context.shell.parse_command_line(command_line) if command_line else ([], [])
        self._spellings = self._commands and context.command_prefixes.add_equivalent_commands(
            self._commands, lambda: scopes.find_branch(working_directory)
        )
        self._file_paths = [*file_paths, *redirected_paths]
        self._segments_by_mode: dict[bool, list[tuple[str, ...]]] = {}

    def matches(self, trigger: Trigger, *, include_arguments: bool) -> bool:
        """With `include_arguments`, any argument of a command counts as a path, although it may not be one."""
        if self._spellings and any(
            context.command_prefixes.matches_prefix(self._spellings, prefix) for prefix in trigger["commands"]
        ):
            return True
        if not trigger["paths"]:
            return False
        if include_arguments not in self._segments_by_mode:
            arguments = [word for words in self._commands for word in words[1:] if "/" in word or "." in word]
            names = [*self._file_paths, *(arguments if include_arguments else ())]
            self._segments_by_mode[include_arguments] = self._split_paths(names)
        paths = self._segments_by_mode[include_arguments]
        return any(matches_glob(segments, glob) for glob in trigger["paths"] for segments in paths)

    def _split_paths(self, names: Iterable[str]) -> list[tuple[str, ...]]:
        """Return the segments of each path below a root, as written and with its symbolic links resolved."""
        paths: set[Path] = set()
        for name in names:
            with suppress(OSError, ValueError, RuntimeError):  # not a path
                path = self._working_directory.resolve() / Path(name).expanduser()
                paths |= {Path(os.path.normpath(path)), path.resolve()}
        return [path.relative_to(root).parts for path in paths for root in self._roots if path.is_relative_to(root)]


def handle_tool_call(
    sidecar_directory: Path,
    call: ToolCall,
    scope: str | None,
    client: str,
    session_key: str,
    *,
    can_deny: bool = True,
    can_remind: bool = True,
) -> tuple[str, bool]:
    """Return the context for `call`, and whether it denies the call. Only a denial is repeated within a session."""
    triggers = [trigger for trigger in _read_triggers(sidecar_directory, scope) if not _has_expired(trigger)]
    denials = [
        trigger
        for trigger in triggers
        if can_deny and trigger["enforce"] and call.matches(trigger, include_arguments=False)
    ]
    reminders = (
        trigger
        for trigger in triggers
        if can_remind and client not in trigger["loaded_by"] and call.matches(trigger, include_arguments=True)
    )
    ids: list[str] = []
    lines: list[str] = []
    for trigger in denials or reminders:
        new_lines = [*lines, *(line for line in trigger["lines"] if line not in lines)]
        if count_bytes(DENIAL_PREFIX + wrap_lines(new_lines)) <= MAX_CONTEXT_BYTES and (
            _claim_marker(sidecar_directory, session_key, trigger) or denials
        ):
            lines = new_lines
            ids += trigger["ids"]
    if lines:
        with suppress(OSError):  # the rule matters more than its record
            _record_injection(sidecar_directory, ids, scope, client, session_key, is_denied=bool(denials))
    return (DENIAL_PREFIX if denials else "") + wrap_lines(lines), bool(denials)


def matches_glob(segments: Sequence[str], glob: str) -> bool:
    """Return whether `glob` matches the relative path `segments` or, unless it ends with a wildcard, a directory of it.

    `PurePath.full_match` can take exponential time, and has no `{a,b}`.
    """
    for alternative in _expand_braces(glob):
        patterns = [pattern for pattern in alternative.replace("\\", "/").split("/") if pattern not in ("", ".")]
        positions = {0}  # the numbers of segments that the patterns so far can match
        for pattern in patterns:
            if pattern == "**" and positions:
                positions = set(range(min(positions), len(segments) + 1))
            else:  # a name such as `[id]` also matches itself
                positions = {
                    position + 1
                    for position in positions
                    if position < len(segments)
                    and (segments[position] == pattern or fnmatch(segments[position], pattern))
                }
        if len(segments) in positions or (positions and "*" not in alternative.rpartition("/")[2]):
            return True
    return False


def get_trigger_path(sidecar_directory: Path, scope: str | None) -> Path:
    return filesystem.get_trigger_directory(sidecar_directory) / f"{scopes.hash_scope(scope)}.json"


def reset_markers(sidecar_directory: Path, session_key: str) -> None:
    """Let the session receive each rule again, since a compaction drops them. Delete old sessions' markers too."""
    prefix, cutoff = _get_marker_prefix(session_key), time.time() - MARKER_RETENTION_SECONDS
    for path in (sidecar_directory / "triggered").glob("*"):
        with suppress(OSError):
            if path.name.startswith(prefix) or path.stat().st_mtime < cutoff:
                path.unlink()


def _read_triggers(sidecar_directory: Path, scope: str | None) -> list[Trigger]:
    """A project has a file, which includes the global triggers, only if its own memories change those."""
    for path in get_trigger_path(sidecar_directory, scope), get_trigger_path(sidecar_directory, None):
        with suppress(FileNotFoundError):
            triggers: list[Trigger] = json.loads(path.read_bytes())
            return triggers
    return []


def _has_expired(trigger: Trigger) -> bool:
    return trigger["expires_at"] is not None and trigger["expires_at"] <= time.time()


def _expand_braces(glob: str) -> list[str]:
    globs = [glob]
    expanded_globs: list[str] = []
    while globs and len(expanded_globs) < MAX_GLOB_ALTERNATIVES:
        if match := _BRACES_PATTERN.search(glob := globs.pop()):
            globs += [glob[: match.start()] + option + glob[match.end() :] for option in match[1].split(",")]
        else:
            expanded_globs.append(glob)
    return expanded_globs


def _get_marker_prefix(session_key: str) -> str:
    return scopes.compute_digest(session_key)[:16]


def _claim_marker(sidecar_directory: Path, session_key: str, trigger: Trigger) -> bool:
    """Return whether the session has yet to receive `trigger`. Of several parallel tool calls, one gets True."""
    if session_key:
        name = f"{_get_marker_prefix(session_key)}-{trigger['ids'][0]}"
        try:
            (filesystem.create_private_directory(sidecar_directory / "triggered") / name).touch(exist_ok=False)
        except OSError as error:
            return not isinstance(error, FileExistsError)
    return True


def _record_injection(
    sidecar_directory: Path, ids: list[str], scope: str | None, client: str, session_key: str, *, is_denied: bool
) -> None:
    record: context.spool.InjectionRecord = {
        "id": context.spool.generate_record_id(),
        "actor": ("agent", client),
        "key": session_key,
        "scope": scope,
        "timestamp": time.time(),
        "body": {
            "ids": list(dict.fromkeys(ids)),
            "left_out": [],
            "start": False,
            "client": client,
            "tool_call": "denied" if is_denied else "allowed",
        },
    }
    context.spool.add_record(sidecar_directory, record)
