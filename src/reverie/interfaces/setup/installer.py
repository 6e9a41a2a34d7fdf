"""Install and uninstall the MCP server, the hooks and the dream skill in a client's configuration."""

import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

from reverie import config, filesystem
from reverie.errors import InvalidInput, NotFound, StorageError
from reverie.interfaces.clients import Client, list_clients
from reverie.interfaces.setup import hook_entries
from reverie.interfaces.setup.config_editor import Document
from reverie.interfaces.setup.config_files import open_document, read_text
from reverie.interfaces.setup.environment import DIRECTORY_VARIABLES, get_forwarded_variables
from reverie.interfaces.setup.hook_commands import get_command_line

SERVER_NAME = "reverie"
SKILL_NAME = "reverie-dream"
_GENERATED_FILE_MARKER = "generated-by: reverie"
_PLUGIN_COMMAND_PATTERN = re.compile(r"(?m)^const COMMAND = (.*);$")


@dataclass
class Change:
    path: Path
    summary: str


@dataclass
class Connection:
    """The changes that connecting or disconnecting one agent made, or would make in a dry run."""

    agent: str
    changes: list[Change] = field(default_factory=list)
    next_step: str | None = None
    dry_run: bool = False


class _EditPlan:
    """The new texts of a client's files. All are computed before the first write, so an error changes no file."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.changes: list[Change] = []
        self.new_texts: dict[Path, str | None] = {}  # None deletes the file

    def edit_document(self, path: Path, edit: Callable[[Document, Client], str]) -> None:
        """Apply `edit`, which returns a summary, in memory."""
        with open_document(path, self.client, self.new_texts.get(path)) as document:
            original_text = document.text
            summary = edit(document, self.client)
        if document.text != original_text:
            self._add_change(path, document.text, summary)

    def set_generated_file(self, path: Path, text: str | None, summary: str) -> None:
        """Write or, with a `text` of None, delete `path`, unless the person wrote it."""
        existing_text = read_text(path)
        if existing_text != (text or "") and (not existing_text or _GENERATED_FILE_MARKER in existing_text):
            self._add_change(path, text, summary)

    def apply(self, dry_run: bool, next_step: str) -> Connection:
        for path, text in () if dry_run else self.new_texts.items():
            _write_file(path, text)
        return Connection(self.client.name, self.changes, next_step if self.changes else None, dry_run)

    def _add_change(self, path: Path, text: str | None, summary: str) -> None:
        self.changes.append(Change(path, summary))
        self.new_texts[path] = text


def connect_client(client: Client, *, dry_run: bool = False) -> Connection:
    plan = _EditPlan(client)
    plan.edit_document(client.mcp_file, _add_server)
    _plan_hooks(plan)
    if skill_path := find_skill_path(client):
        plan.set_generated_file(skill_path, _read_resource("dream_skill.md"), f"write the skill {SKILL_NAME}")
    return plan.apply(dry_run, client.next_step)


def upgrade_hooks(client: Client) -> Connection:
    """Install the hooks of this release, and leave the MCP server's entry as it is."""
    plan = _EditPlan(client)
    _plan_hooks(plan)
    return plan.apply(False, client.next_step)


def disconnect_client(client: Client, *, dry_run: bool = False) -> Connection:
    plan = _EditPlan(client)
    plan.edit_document(client.mcp_file, _remove_server)
    if client.hooks_file and client.hook_layout == "plugin":
        plan.set_generated_file(client.hooks_file, None, "remove Reverie's plugin")
    elif client.hooks_file:
        plan.edit_document(client.hooks_file, _remove_hooks)
    if (skill_path := find_skill_path(client)) and not _is_skill_shared(client):
        plan.set_generated_file(skill_path, None, f"remove the skill {SKILL_NAME}")
    return plan.apply(dry_run, f"Restart {client.title}. Your memories stay in {config.get_home_directory()}.")


def find_skill_path(client: Client) -> Path | None:
    """Return the path of the dream skill, or None if `client` does not support skills."""
    return client.skills_directory / SKILL_NAME / "SKILL.md" if client.skills_directory else None


def read_server_entry(client: Client) -> dict[str, Any]:
    """Return Reverie's MCP server entry, with the keys `command`, `args` and `env`; empty if there is none."""
    with open_document(client.mcp_file, client) as document:
        entry = dict(document.get_value(_find_server_keys(document, client)))
    if isinstance(command := entry.get("command"), list) and command:
        entry |= {"command": command[0], "args": command[1:], "env": entry.get("environment")}
    return entry


def read_hook_commands(client: Client) -> dict[str, str]:
    """Return the command line of each installed Reverie hook, by event."""
    if not client.hooks_file:
        return {}
    if client.hook_layout == "plugin":
        match = _PLUGIN_COMMAND_PATTERN.search(read_text(client.hooks_file))
        with suppress(ValueError, TypeError):
            return dict.fromkeys(client.events, shlex.join(json.loads(match[1]))) if match else {}
        return {}
    with open_document(client.hooks_file, client) as document:
        entries = hook_entries.list_entries(document, client)
    return {entry.event: get_command_line(client, entry.fields) for entry in entries}


def has_hooks_disabled(client: Client) -> bool:
    settings_path = client.hooks_file if client.hooks_file and client.hook_layout != "plugin" else client.mcp_file
    with open_document(settings_path, client) as settings, open_document(client.mcp_file, client) as mcp_config:
        return (
            settings.get_value([]).get("disableAllHooks") is True
            or settings.get_value(["hooksConfig"]).get("enabled") is False
            or mcp_config.get_value(["features"]).get("hooks") is False
        )


def _find_server_keys(document: Document, client: Client) -> list[str]:
    """OpenCode 2 reads both its own `mcp.servers` and OpenCode 1's `mcp`."""
    servers = document.get_value(client.mcp_table)
    is_nested = client.name == "opencode" and "servers" in servers and SERVER_NAME not in servers
    return [*client.mcp_table, *["servers"] * is_nested, SERVER_NAME]


def _add_server(document: Document, client: Client) -> str:
    keys = _find_server_keys(document, client)
    environment = {**get_forwarded_variables(), **client.mcp_extra_environment}
    command = [_get_executable_path("reverie"), "mcp", "--agent", client.name, *client.mcp_options]
    entry: dict[str, Any] = {"command": command[0], "args": command[1:]}
    environment_key = "env"
    if client.name == "opencode":
        entry, environment_key = {"command": command}, "environment"
    if not (existing_entry := document.get_value(keys)):
        document.set_value(
            keys, {**client.mcp_extra_fields, **entry} | ({environment_key: environment} if environment else {})
        )
    elif not _is_reverie_server(existing_entry):
        raise ValueError(f"{'.'.join(keys)} is already another MCP server")
    else:
        for name, value in entry.items():
            if existing_entry.get(name) != value:
                document.set_value([*keys, name], value)
        for name in DIRECTORY_VARIABLES | environment:
            if document.get_value([*keys, environment_key]).get(name, "") != environment.get(name, ""):
                document.set_value([*keys, environment_key, name], environment.get(name, ""))
    return f"set the MCP server {SERVER_NAME} to {shlex.join(command)}"


def _remove_server(document: Document, client: Client) -> str:
    keys = _find_server_keys(document, client)
    if _is_reverie_server(document.get_value(keys)):
        document.remove_value(keys)
    return f"remove the MCP server {SERVER_NAME}"


def _plan_hooks(plan: _EditPlan) -> None:
    client = plan.client
    if not client.hooks_file:
        return
    program = Path(_get_executable_path("reverie-hook")).as_posix()
    options = ["--home", config.get_home_directory().as_posix()] if os.environ.get("REVERIE_HOME") else []
    summary = f"run {shlex.join([program, client.name, *options])} on {', '.join(client.events)}"

    def add_hooks(document: Document, client: Client) -> str:
        hook_entries.add_entries(document, client, program, options)
        return summary

    if client.hook_layout == "plugin":
        declaration = f"const COMMAND = {json.dumps([program, client.name, *options])};"
        script = _PLUGIN_COMMAND_PATTERN.sub(lambda _: declaration, _read_resource(f"{client.name}_plugin.js"))
        plan.set_generated_file(client.hooks_file, script, summary)
    else:
        plan.edit_document(client.hooks_file, add_hooks)


def _remove_hooks(document: Document, client: Client) -> str:
    hook_entries.remove_entries(document, client)
    return "remove Reverie's hooks"


def _is_skill_shared(client: Client) -> bool:
    """Whether another connected client reads the skill from the same directory."""
    for other_client in list_clients():
        if other_client is not client and other_client.skills_directory == client.skills_directory:
            with suppress(InvalidInput):
                if _is_reverie_server(read_server_entry(other_client)):
                    return True
    return False


def _is_reverie_server(entry: dict[str, Any]) -> bool:
    command = entry.get("command")
    return Path(str(command[0] if isinstance(command, list) and command else command)).stem.lower() == "reverie"


def _read_resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _get_executable_path(name: str) -> str:
    """Return the absolute path of Reverie's program `name`, which may be missing from a client's PATH."""
    directories = [sysconfig.get_path("scripts"), str(Path(sys.argv[0]).absolute().parent)]
    if path := shutil.which(name, path=os.pathsep.join(directories)):
        return path
    raise NotFound(f"The program {name} is not in {directories[0]}; reinstall Reverie.")


def _write_file(path: Path, text: str | None) -> None:
    try:
        if text is not None:
            filesystem.write_atomically(path, text)
        else:
            path.unlink()
            with suppress(OSError):  # the directory may contain the person's own files
                path.parent.rmdir()
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. Fix the cause and retry.") from None
