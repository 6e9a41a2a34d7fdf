"""What a client declares. The defaults are those of Claude Code's protocol, which most clients follow."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path
    from typing import Any, Literal

    type EventKind = Literal[
        "session_start", "prompt", "before_tool", "tool_failure", "subagent_start", "capture", "session_end", "probe"
    ]
    type Payload = dict[str, Any]
    type CommandSyntax = Literal["sh", "powershell", "cmd", "shlex", "args", "exec"]

SHARED_SKILLS_PATH = "~/.agents/skills"


def get_directory(variable_name: str, default_path: str) -> Path:
    """Return the directory that the environment variable `variable_name` names, or else `default_path`."""
    from pathlib import Path

    return Path(os.environ.get(variable_name) or default_path).expanduser()


class Client:
    name: str
    title: str
    program: str | None = None
    next_step = ""  # for the person, after connecting

    # Files. A path is relative to `config_directory` unless it starts with "~".
    directory: str
    directory_variable = ""  # an environment variable that replaces `directory`
    mcp_path: str
    hooks_path = ""
    skills_path = ""
    history_patterns: tuple[str, ...] = ()
    allows_trailing_commas = False

    # Settings
    mcp_table: tuple[str, ...] = ("mcpServers",)
    mcp_options: tuple[str, ...] = ()
    mcp_extra_fields: Mapping[str, Any] = {}  # written to a new entry
    mcp_extra_environment: Mapping[str, str] = {}
    # grouped: hooks.EVENT[].hooks[]; flat: hooks.EVENT[]; list: hooks[], each with its `event`; plugin: a script
    hook_layout: Literal["grouped", "flat", "list", "plugin"] = "grouped"
    hook_extra_fields: Mapping[str, Any] = {"type": "command"}
    hooks_file_version: int | None = None
    timeout_key = "timeout"
    timeout_units_per_second = 1
    session_end_timeout_seconds = 10
    posix_syntax: CommandSyntax = "sh"
    windows_syntax: CommandSyntax = "args"
    windows_command_key = "command"

    # The hook protocol
    events: Mapping[str, EventKind] = {}  # by the client's own event name
    event_aliases: Mapping[str, str] = {}  # other names that it may send; these are not installed
    is_event_name_in_payload = True  # otherwise it is an argument of the command
    # For each field of a hook event, dotted paths in the payload, or a $VARIABLE. The first with a value is used.
    fields: Mapping[str, tuple[str, ...]] = {
        "session": ("session_id",),
        "agent_id": ("agent_id",),
        "project_directory": ("session_root_dir", "cwd"),
        "working_directory": ("cwd",),
        "transcript_path": ("transcript_path",),
        "source": ("source",),
        "prompt": ("prompt",),
        "tool_name": ("tool_name",),
        "tool_input": ("tool_input",),
        "error": ("error",),
    }
    shell_tools: tuple[str, ...] = ("Bash",)
    read_tools: tuple[str, ...] = ("Read",)
    write_tools: tuple[str, ...] = ("Edit", "Write")
    accepts_tool_context = True  # otherwise `before_tool` can only deny
    requires_output = False  # it misreads an empty stdout

    @property
    def config_directory(self) -> Path:
        return get_directory(self.directory_variable, self.directory)

    @property
    def mcp_file(self) -> Path:
        return self.resolve_path(self.mcp_path)

    @property
    def hooks_file(self) -> Path | None:
        return self.resolve_path(self.hooks_path) if self.hooks_path else None

    @property
    def skills_directory(self) -> Path | None:
        return self.resolve_path(self.skills_path) if self.skills_path else None

    @property
    def history_paths(self) -> list[Path]:
        """The existing files and directories that hold its transcripts and global instructions."""
        return [path for pattern in self.history_patterns for path in sorted(self.config_directory.glob(pattern))]

    @property
    def is_installed(self) -> bool:
        import shutil

        return self.config_directory.is_dir() or self.mcp_file.exists() or bool(shutil.which(self.program or ""))

    @property
    def command_syntax(self) -> CommandSyntax:
        return self.windows_syntax if sys.platform == "win32" else self.posix_syntax

    def resolve_path(self, path: str) -> Path:
        return self.config_directory / os.path.expanduser(path)  # noqa: PTH111 - pathlib is slow to import

    def is_hook_command(self, text: str) -> bool:
        """Whether `text` contains a command line that runs Reverie's hook for this client."""
        import re

        return bool(re.search(rf"""(?i)(?:^|[/\\\s'"])reverie-hook(?:\.exe)?['"]?\s+{self.name}\b""", text))

    def is_sender(self, payload: Payload) -> bool:
        """Whether this client sent `payload` to a hook that was installed for another client."""
        return False

    def is_person_conversation(self, payload: Payload) -> bool:
        """Whether only the person writes in the conversation of `payload`."""
        return True

    def is_typed_prompt(self, payload: Payload) -> bool:
        """Whether the person, and not a timer or another agent, submitted the prompt in `payload`."""
        return True

    def find_transcript_path(self, session: str) -> str:
        """Return the transcript of `session` for an event that does not name it; empty if it is unknown."""
        return ""

    def list_messages(self, payload: Payload) -> list[Payload]:
        """For a client without transcript files: the `id`, `role`, `text` and optional `time` of a turn's messages."""
        return []

    def format_context(self, event_name: str, context: str, payload: Payload) -> Payload:
        return {"hookSpecificOutput": {"hookEventName": event_name, "additionalContext": context}}

    def format_denial(self, event_name: str, reason: str) -> Payload:
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": event_name, **decision}}

    def format_notice(self, notice: str) -> Payload:
        return {"systemMessage": notice}
