"""The agent clients. The hook loads this package before every tool call, so it imports nothing slow."""

from reverie.errors import InvalidInput
from reverie.interfaces.clients.base import Client as Client
from reverie.interfaces.clients.declarations import CLIENTS as CLIENTS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# The variables that agents set in their shells. AI_AGENT is a shared convention, so it comes last.
AGENT_MARKER_VARIABLES = {
    **dict.fromkeys(("CLAUDECODE", "CLAUDE_CODE_CHILD_SESSION"), "claude-code"),
    **dict.fromkeys(("CODEX_THREAD_ID", "CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "CODEX_CI"), "codex"),
    "CURSOR_AGENT": "cursor",
    "QWEN_CODE": "qwen-code",
    "GEMINI_CLI": "gemini-cli",
    "KIMI_CODE_SESSION_ID": "kimi-code",
    **dict.fromkeys(("COPILOT_CLI", "COPILOT_AGENT_SESSION_ID"), "copilot"),
    "COPILOT_AGENT": "vscode",
    **dict.fromkeys(("OPENCODE", "OPENCODE_CLIENT"), "opencode"),
    "HERMES_SESSION_ID": "hermes",
    "ANTIGRAVITY_AGENT": "antigravity",
    "OPENCLAW_SHELL": "openclaw",
    "AMP_CURRENT_THREAD_ID": "amp",
    "AUGMENT_AGENT": "augment",
    "CLINE_ACTIVE": "cline",
    "GOOSE_TERMINAL": "goose",
    "AI_AGENT": "shell",
}


def find_calling_agent(environment: Mapping[str, str]) -> str | None:
    """Return the name of the agent whose shell has `environment`, or None for the person's own shell."""
    return next((name for variable, name in AGENT_MARKER_VARIABLES.items() if environment.get(variable)), None)


def list_clients() -> list[Client]:
    return list(CLIENTS.values())


def get_client(name: str) -> Client:
    """Return the client that has `name` as its name or its program."""
    for client in CLIENTS.values():
        if name.lower().replace(" ", "-") in (client.name, client.program):
            return client
    raise InvalidInput(f"agent must be one of {', '.join(CLIENTS)}, not {name!r}.")
