"""One declaration for each agent client: its files, its hook events, and their input and output fields."""

import os
import sys

from reverie.interfaces.clients.base import SHARED_SKILLS_PATH, Client, get_directory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path

    from reverie.interfaces.clients.base import EventKind, Payload

HERMES_GATEWAY_VARIABLE = "_HERMES_GATEWAY"  # "1" in the process that serves Hermes' chat platforms
_COMMON_EVENTS: Mapping[str, EventKind] = {
    "SessionStart": "session_start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "before_tool",
    "Stop": "capture",
    "PreCompact": "capture",
    "SessionEnd": "session_end",
}


class ClaudeCode(Client):
    name, title, program = "claude-code", "Claude Code", "claude"
    next_step = "Restart Claude Code. It asks before the first use of each Reverie tool."
    directory, directory_variable = "~/.claude", "CLAUDE_CONFIG_DIR"
    hooks_path, skills_path = "settings.json", "skills"
    history_patterns = ("projects", "CLAUDE.md")
    events = {**_COMMON_EVENTS, "PostToolUseFailure": "tool_failure", "SubagentStart": "subagent_start"}
    shell_tools, write_tools = ("Bash", "PowerShell"), ("Edit", "Write", "MultiEdit", "NotebookEdit")

    @property
    def mcp_file(self) -> Path:
        return self.resolve_path(".claude.json" if os.environ.get(self.directory_variable) else "~/.claude.json")

    def is_typed_prompt(self, payload: Payload) -> bool:
        return payload.get("source") in (None, "user", "sdk")


class Codex(Client):
    name, title, program = "codex", "Codex", "codex"
    next_step = "Start Codex, type /hooks and trust Reverie's hooks: Codex skips them until you do."
    directory, directory_variable = "~/.codex", "CODEX_HOME"
    mcp_path, hooks_path, skills_path = "config.toml", "hooks.json", SHARED_SKILLS_PATH
    history_patterns = ("sessions", "archived_sessions", "AGENTS.md")
    mcp_table = ("mcp_servers",)
    session_end_timeout_seconds = 3  # the maximum that Codex allows
    windows_syntax, windows_command_key = "powershell", "commandWindows"
    # PostToolUse follows every command, and has its output but not its exit code.
    events = {**_COMMON_EVENTS, "SubagentStart": "subagent_start", "PostToolUse": "tool_failure"}
    fields = {**Client.fields, "error": ("tool_response",)}
    read_tools, write_tools = (), ("apply_patch",)

    def is_sender(self, payload: Payload) -> bool:
        file_name = str(payload.get("transcript_path") or "").replace("\\", "/").rpartition("/")[2]
        return file_name.startswith("rollout-") if file_name else "turn_id" in payload

    def is_typed_prompt(self, payload: Payload) -> bool:
        return not payload.get("agent_id")


class GeminiCLI(Client):
    name, title, program = "gemini-cli", "Gemini CLI", "gemini"
    next_step = "Restart Gemini CLI. It starts MCP servers only in directories that you have trusted."
    mcp_path, hooks_path, skills_path = "settings.json", "settings.json", SHARED_SKILLS_PATH
    history_patterns = ("tmp", "GEMINI.md")
    hook_extra_fields = {"type": "command", "name": "reverie"}
    timeout_units_per_second, windows_syntax = 1_000, "powershell"
    events = {
        "SessionStart": "session_start",
        "BeforeAgent": "prompt",
        "BeforeTool": "before_tool",
        "AfterAgent": "capture",
        "PreCompress": "capture",
        "SessionEnd": "session_end",
    }
    shell_tools, read_tools, write_tools = ("run_shell_command",), (), ("write_file", "replace")
    accepts_tool_context, requires_output = False, True

    @property
    def config_directory(self) -> Path:
        return get_directory("GEMINI_CLI_HOME", "~") / ".gemini"

    def format_denial(self, event_name: str, reason: str) -> Payload:
        return {"decision": "deny", "reason": reason}


class Cursor(Client):
    name, title, program = "cursor", "Cursor", "cursor"
    next_step = "Restart Cursor, and check in its MCP settings that reverie is switched on."
    directory, mcp_path, hooks_path = "~/.cursor", "mcp.json", "hooks.json"
    history_patterns = ("projects",)
    mcp_options = ("--project", "${workspaceFolder}")  # Cursor expands this variable
    hook_layout, hook_extra_fields, hooks_file_version, windows_syntax = "flat", {}, 1, "powershell"
    events = {
        "sessionStart": "session_start",
        "beforeSubmitPrompt": "prompt",
        "stop": "capture",
        "preCompact": "capture",
        "sessionEnd": "session_end",
    }
    fields = {
        "session": ("conversation_id", "session_id"),
        "project_directory": ("workspace_roots.0", "$CURSOR_PROJECT_DIR", "cwd"),
        "transcript_path": ("transcript_path",),
        "prompt": ("prompt",),
    }

    def is_sender(self, payload: Payload) -> bool:
        return "cursor_version" in payload

    def format_context(self, event_name: str, context: str, payload: Payload) -> Payload:
        return ({"continue": True} if event_name == "beforeSubmitPrompt" else {}) | {"additional_context": context}

    def format_notice(self, notice: str) -> Payload:
        return {}


class QwenCode(Client):
    name, title, program = "qwen-code", "Qwen Code", "qwen"
    next_step = "Restart Qwen Code."
    directory, directory_variable = "~/.qwen", "QWEN_HOME"
    mcp_path, hooks_path, skills_path = "settings.json", "settings.json", SHARED_SKILLS_PATH
    events = {**_COMMON_EVENTS, "PostToolUseFailure": "tool_failure", "SubagentStart": "subagent_start"}
    fields = {**Client.fields, "prompt": ("submitted_prompt", "prompt")}
    shell_tools, read_tools, write_tools = ("run_shell_command",), ("read_file",), ("write_file", "edit")

    @property
    def history_paths(self) -> list[Path]:
        return list(self.resolve_path(os.environ.get("QWEN_RUNTIME_DIR", "")).glob("projects"))

    def is_typed_prompt(self, payload: Payload) -> bool:
        return not isinstance(payload.get("source"), dict)


class KimiCode(Client):
    name, title, program = "kimi-code", "Kimi Code", "kimi"
    next_step = "Restart Kimi Code."
    directory, directory_variable = "~/.kimi-code", "KIMI_CODE_HOME"
    mcp_path, hooks_path, skills_path = "mcp.json", "config.toml", SHARED_SKILLS_PATH
    history_patterns = ("sessions",)
    mcp_extra_fields = {"deferred": False}
    hook_layout, windows_syntax = "list", "cmd"
    hook_extra_fields = {}  # an unknown key stops its whole configuration from loading
    events = _COMMON_EVENTS
    read_tools, accepts_tool_context = (), False

    def find_transcript_path(self, session: str) -> str:
        """Only its Stop event names the transcript, and `kimi -p` may exit before that hook has run."""
        paths = (
            directory / session / "agents/main/wire.jsonl" for directory in self.config_directory.glob("sessions/*")
        )
        return next((str(path) for path in paths if session and path.is_file()), "")

    def format_notice(self, notice: str) -> Payload:
        return {}


class CopilotCLI(Client):
    name, title, program = "copilot", "Copilot CLI", "copilot"
    next_step = "Restart Copilot CLI."
    directory, directory_variable = "~/.copilot", "COPILOT_HOME"
    mcp_path, hooks_path, skills_path = "mcp-config.json", "hooks/reverie.json", SHARED_SKILLS_PATH
    history_patterns = ("session-state",)
    mcp_extra_fields = {"type": "local", "tools": ["*"]}
    hook_layout, hooks_file_version, timeout_key = "flat", 1, "timeoutSec"
    posix_syntax = windows_syntax = "exec"
    # No preToolUse: if that hook cannot start, Copilot denies the call.
    events = {
        "sessionStart": "session_start",
        "userPromptTransformed": "prompt",
        "agentStop": "capture",
        "preCompact": "capture",
        "sessionEnd": "session_end",
    }
    event_aliases = {
        "SessionStart": "sessionStart",
        "Stop": "agentStop",
        "PreCompact": "preCompact",
        "SessionEnd": "sessionEnd",
    }
    is_event_name_in_payload = False
    fields = {
        **Client.fields,
        "session": ("sessionId", "session_id"),
        "transcript_path": ("transcriptPath", "transcript_path"),
    }

    def format_context(self, event_name: str, context: str, payload: Payload) -> Payload:
        if event_name == "userPromptTransformed":
            return {
                "modifiedTransformedPrompt": f"{payload.get('transformedPrompt') or payload['prompt']}\n\n{context}"
            }
        is_alias = event_name in self.event_aliases  # from VS Code, which reads the nested form
        return {"additionalContext": context} | (super().format_context(event_name, context, {}) if is_alias else {})

    def format_notice(self, notice: str) -> Payload:
        return {}


class OpenCode(Client):
    """It has no command hooks. Reverie's plugin sends these events."""

    name, title, program = "opencode", "OpenCode", "opencode"
    next_step = "Restart OpenCode."
    hooks_path, skills_path, allows_trailing_commas = "plugins/reverie.js", SHARED_SKILLS_PATH, True
    mcp_table, mcp_extra_fields, hook_layout = ("mcp",), {"type": "local"}, "plugin"
    posix_syntax = windows_syntax = "exec"
    events = {
        "SessionStart": "session_start",
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before_tool",
        "SubagentStart": "subagent_start",
        "Stop": "capture",
    }
    shell_tools, read_tools, write_tools = ("bash", "shell"), (), ("edit", "write", "apply_patch", "patch")
    accepts_tool_context = False

    @property
    def config_directory(self) -> Path:
        return get_directory("XDG_CONFIG_HOME", "~/.config") / "opencode"

    @property
    def mcp_file(self) -> Path:
        paths = [self.resolve_path(name) for name in ("opencode.json", "opencode.jsonc")]
        return next((path for path in paths if path.exists()), paths[0])

    def list_messages(self, payload: Payload) -> list[Payload]:
        return list(payload.get("messages") or ())


class Hermes(Client):
    name, title, program = "hermes", "Hermes", "hermes"
    next_step = "Start Hermes and approve Reverie's hooks: it skips them until you do."
    directory, directory_variable = "~/AppData/Local/hermes" if sys.platform == "win32" else "~/.hermes", "HERMES_HOME"
    mcp_path = hooks_path = "config.yaml"
    mcp_table = ("mcp_servers",)
    mcp_extra_environment = {HERMES_GATEWAY_VARIABLE: f"${{{HERMES_GATEWAY_VARIABLE}}}"}  # Hermes expands it
    hook_layout, hook_extra_fields = "flat", {}
    posix_syntax = windows_syntax = "shlex"
    events = {"pre_llm_call": "prompt", "pre_tool_call": "before_tool", "post_llm_call": "capture"}
    fields = {**Client.fields, "prompt": ("extra.user_message",), "is_first_prompt": ("extra.is_first_turn",)}
    shell_tools, read_tools, write_tools = ("terminal",), (), ("write_file", "patch")
    accepts_tool_context = False

    def is_person_conversation(self, payload: Payload) -> bool:
        if platform := (payload.get("extra") or {}).get("platform"):
            return platform in ("cli", "tui")
        return os.environ.get(HERMES_GATEWAY_VARIABLE) != "1"

    def list_messages(self, payload: Payload) -> list[Payload]:
        extra = payload.get("extra") or {}
        if str(extra.get("user_message")).startswith("Review the conversation above and "):  # its background review
            return []
        turn_id = extra.get("turn_id") or os.urandom(8).hex()
        keys_by_role = {"user": "user_message", "assistant": "assistant_response"}
        return [{"id": f"{turn_id}:{role}", "role": role, "text": extra.get(key)} for role, key in keys_by_role.items()]

    def format_context(self, event_name: str, context: str, payload: Payload) -> Payload:
        return {"context": context}

    def format_denial(self, event_name: str, reason: str) -> Payload:
        return {"decision": "block", "reason": reason}

    def format_notice(self, notice: str) -> Payload:
        return {}


class VSCode(Client):
    name, title = "vscode", "VS Code"
    next_step = "Restart VS Code, and trust the reverie server when it asks."
    mcp_path, allows_trailing_commas = "mcp.json", True
    history_patterns = ("workspaceStorage/*/GitHub.copilot-chat/transcripts",)
    mcp_table, mcp_extra_fields = ("servers",), {"type": "stdio"}

    @property
    def config_directory(self) -> Path:
        return _get_application_directory("Code") / "User"


class AntigravityCLI(Client):
    name, title, program = "antigravity", "Antigravity CLI", "agy"
    next_step = "Restart Antigravity CLI."
    directory = "~/.gemini/antigravity-cli"
    mcp_path, skills_path = "~/.gemini/config/mcp_config.json", "~/.gemini/config/skills"
    history_patterns = ("brain",)


class OpenClaw(Client):
    name, title, program = "openclaw", "OpenClaw", "openclaw"
    next_step = "Restart OpenClaw's gateway. Reverie answers only while no channel admits other people."
    directory, directory_variable = "~/.openclaw", "OPENCLAW_STATE_DIR"
    mcp_path, allows_trailing_commas = "openclaw.json", True
    mcp_table, mcp_options = ("mcp", "servers"), ("--no-project",)


class ClaudeDesktop(Client):
    name, title = "claude-desktop", "Claude Desktop"
    next_step = "Quit Claude Desktop and open it again."
    mcp_path, mcp_options = "claude_desktop_config.json", ("--no-project",)

    @property
    def config_directory(self) -> Path:
        if sys.platform == "win32":  # an MSIX package reads its own copy of the roaming directory
            packages_directory = get_directory("LOCALAPPDATA", "~/AppData/Local") / "Packages"
            if package_directories := sorted(packages_directory.glob("Claude_*/LocalCache/Roaming/Claude")):
                return package_directories[0]
        return _get_application_directory("Claude")


def _get_application_directory(application_name: str) -> Path:
    from platformdirs import user_config_path

    return user_config_path(application_name, appauthor=False, roaming=True)


CLIENTS = {client_class.name: client_class() for client_class in Client.__subclasses__()}
