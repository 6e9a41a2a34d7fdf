"""Diagnose an installation by starting each configured MCP server and running each hook as its client would."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import anyio
import mcp

import reverie
from reverie import ReverieError, config, sync
from reverie.inference.model_cache import get_converted_directory
from reverie.interfaces.clients import Client, list_clients
from reverie.interfaces.hooks import error_log
from reverie.interfaces.hooks.events import PROBE_EVENT
from reverie.interfaces.setup import gateways, installer
from reverie.interfaces.setup.hook_commands import build_process_arguments

PROBE_TIMEOUT_SECONDS = 60
_BUSY_TIMEOUT_SECONDS = 2
_MAX_HOOK_ERRORS = 10
CheckState = Literal["ok", "warning", "failed"]
CheckResult = tuple[CheckState, str]  # with its detail message


@dataclass
class Check:
    name: str
    state: CheckState
    detail: str


@dataclass
class Diagnosis:
    ok: bool
    checks: list[Check]
    hook_errors: list[str]


def diagnose_installation(*, upgrade: bool = False) -> Diagnosis:
    """With `upgrade`, a connection whose server works gets the hooks that it lacks."""
    hook_errors = error_log.list_recent_errors(_MAX_HOOK_ERRORS)  # read before the probes can add to the log
    checks = [
        _run_check("vault", _check_vault),
        _run_check("capture", _check_capture),
        _run_check("model", _check_model),
        _run_check("sync", _check_sync),
    ]
    installed_clients = [client for client in list_clients() if client.is_installed]
    client_checks = [check for client in installed_clients for check in _run_client_checks(client, upgrade)]
    checks += client_checks or [Check("agents", "warning", "None found; `reverie connect AGENT` connects one anyway.")]
    return Diagnosis(all(check.state != "failed" for check in checks), checks, hook_errors)


def _run_check(name: str, check_function: Callable[[], CheckResult]) -> Check:
    try:
        return Check(name, *check_function())
    except (ReverieError, OSError, subprocess.TimeoutExpired) as error:
        return Check(name, "failed", str(error))


def _check_vault() -> CheckResult:
    # Acquire the write lock, since hooks need it too.
    with reverie.open(wait=_BUSY_TIMEOUT_SECONDS) as vault, vault.store.write(vault.actor):
        status, verification = vault.status(), vault.last_verification()
    if verification and not verification.ok:
        return "failed", "The last verification failed; run `reverie verify`."
    return "ok", f"{status.path}: messages {status.messages:,}, memories {status.memories:,}."


def _check_capture() -> CheckResult:
    settings = config.load_settings()
    if not settings.capture:
        return "warning", "Paused; run `reverie resume` to resume."
    if os.environ.get("REVERIE_HOOKS") == "off":
        return "warning", "REVERIE_HOOKS=off disables the hooks of any agent started from this shell."
    return "ok", f"On, except in {', '.join(settings.exclude)}." if settings.exclude else "On."


def _check_model() -> CheckResult:
    model_name = config.load_settings().embedder
    if get_converted_directory(model_name).is_dir():
        return "ok", model_name
    return "warning", "Not downloaded, so recall uses keyword search only; `reverie index` downloads it."


def _check_sync() -> CheckResult:
    with reverie.open(wait=_BUSY_TIMEOUT_SECONDS) as vault:
        status = vault.sync_status() if sync.integration.is_member(vault.store) else None
    if problem := sync.locations.find_location_problem(vault.path, status.directory if status else None):
        return "failed", problem
    if status is None:
        return "ok", "Off; `reverie sync init DIRECTORY` shares this memory between your machines."
    if status.problems or status.waiting:
        return "failed" if status.problems else "warning", " ".join([*status.problems, *status.waiting])
    return "ok", f"{', '.join(machine.name for machine in status.machines)}, through {status.directory}."


def _run_client_checks(client: Client, upgrade: bool) -> Iterator[Check]:
    try:
        server_entry, hook_commands = installer.read_server_entry(client), installer.read_hook_commands(client)
    except ReverieError as error:
        yield Check(client.name, "failed", str(error))
        return
    if not server_entry and not hook_commands:
        yield Check(client.name, "warning", f"Not connected; run `reverie connect {client.name}`.")
        return
    server_check = _run_check(f"{client.name} MCP", partial(_check_server, client))
    yield server_check
    if upgrade and server_check.state == "ok" and client.events.keys() - hook_commands.keys():
        yield _run_check(f"{client.name} upgrade", partial(_upgrade_hooks, client, hook_commands))
    if client.hooks_file:
        yield _run_check(f"{client.name} hooks", partial(_check_hooks, client))
    if skill_path := installer.find_skill_path(client):
        if skill_path.is_file():
            yield Check(f"{client.name} skill", "ok", str(skill_path))
        else:
            yield Check(f"{client.name} skill", "warning", _format_reconnect_hint(client))


def _check_server(client: Client) -> CheckResult:
    entry, hint = installer.read_server_entry(client), _format_reconnect_hint(client)
    command = str(entry.get("command", ""))
    if not Path(command).name:
        return "failed", f"No server command is set. {hint}"
    if entry.get("enabled") is False or entry.get("disabled"):
        return "warning", f"Disabled in {client.mcp_file}."
    if reason := gateways.find_refusal_reason(client.name):
        return "warning", reason
    server_home = Path(dict(entry.get("env") or {}).get("REVERIE_HOME") or "~/.reverie").expanduser()
    if server_home.resolve() != config.get_home_directory().resolve():
        return "failed", f"The server uses another vault, in {server_home}. {hint}"
    try:
        parameters = mcp.StdioServerParameters(command=command, args=entry.get("args", []), env=entry.get("env"))
        return anyio.run(_probe_server, parameters)
    except Exception as error:  # the SDK raises exception groups and transport-specific errors
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        return "failed", f"{command} did not respond ({str(cause) or type(cause).__name__}). {hint}"


async def _probe_server(parameters: mcp.StdioServerParameters) -> CheckResult:
    with anyio.fail_after(PROBE_TIMEOUT_SECONDS), Path(os.devnull).open("w", encoding="utf-8") as null_device:
        async with mcp.Client(mcp.stdio_client(parameters, errlog=null_device)) as session:
            tools = (await session.list_tools()).tools
            result = await session.call_tool("recall", {"query": "reverie doctor", "limit": 1})
    if result.is_error:
        return "failed", " ".join(getattr(block, "text", "") for block in result.content)
    return "ok", f"Started, offers {len(tools)} tools, and answered a recall."


def _upgrade_hooks(client: Client, old_commands: dict[str, str]) -> CheckResult:
    if not installer.upgrade_hooks(client).changes:
        return "failed", f"{client.hooks_file} is not Reverie's file; rename it and retry."
    return (
        "ok",
        f"Added hooks for {', '.join(name for name in client.events if name not in old_commands)}. {client.next_step}",
    )


def _check_hooks(client: Client) -> CheckResult:
    hook_commands, hint = installer.read_hook_commands(client), _format_reconnect_hint(client)
    if missing_events := [event for event in client.events if event not in hook_commands]:
        return "failed", f"None for {', '.join(missing_events)}. {hint}"
    # The client may not inherit these variables from this shell.
    environment = {name: value for name, value in os.environ.items() if name not in ("REVERIE_HOME", "REVERIE_HOOKS")}
    probe_event = json.dumps({"hook_event_name": PROBE_EVENT}).encode()
    for command in set(hook_commands.values()):
        arguments = build_process_arguments(client, command)
        process = subprocess.run(
            arguments,
            shell=isinstance(arguments, str),
            input=probe_event,
            env=environment,
            capture_output=True,
            timeout=PROBE_TIMEOUT_SECONDS,
        )
        if not process.stdout.startswith(b'{"vault"'):
            error_output = " ".join(process.stderr.decode(errors="replace").split())
            return "failed", f"{error_output or 'No response.'} {hint}"
        vault_path = Path(json.loads(process.stdout)["vault"])
        if vault_path != config.get_vault_path().resolve():
            return "failed", f"The hooks use another vault, {vault_path}. {hint}"
    if installer.has_hooks_disabled(client):
        return "failed", f"The hooks work, but {client.title}'s settings switch all hooks off."
    last_run_time = error_log.find_last_run_time(client.name)
    if last_run_time is None:
        return "warning", f"The hooks work, but {client.title} has never run them. {client.next_step}"
    formatted_time = f"{last_run_time.astimezone():%Y-%m-%d at %H:%M}"
    return "ok", f"The hooks work; {client.title} last started a conversation on {formatted_time}."


def _format_reconnect_hint(client: Client) -> str:
    return f"Run `reverie connect {client.name}`."
