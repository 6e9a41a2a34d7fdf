"""A hook's command in the syntax with which its client starts it."""

import re
import shlex
from collections.abc import Sequence
from typing import Any

from reverie.interfaces.clients import Client


def build_command_fields(client: Client, arguments: Sequence[str]) -> dict[str, Any]:
    """Return the fields of a hook entry that run `arguments`, whose first item is the program."""
    match client.command_syntax:
        case "args":
            return {"command": arguments[0], "args": list(arguments[1:])}
        case "exec":
            return {"exec": arguments[0], "args": list(arguments[1:])}
        case "powershell":
            command = "& " + " ".join(map(_quote_for_powershell, arguments))
            return {"command": shlex.join(arguments)} | {client.windows_command_key: command}
        case "cmd":
            return {"command": " ".join(text if _is_plain_word(text) else f'"{text}"' for text in arguments)}
        case _:
            return {"command": shlex.join(arguments)}


def get_command_line(client: Client, entry: dict[str, Any]) -> str:
    """Return the command of the hook `entry`. One that has an argument list is joined in POSIX syntax."""
    if isinstance(arguments := entry.get("args"), list):
        return shlex.join(map(str, [entry.get("exec") or entry.get("command"), *arguments]))
    is_powershell = client.command_syntax == "powershell"
    return str((is_powershell and entry.get(client.windows_command_key)) or entry.get("command"))


def build_process_arguments(client: Client, command_line: str) -> str | list[str]:
    """Return what starts `command_line` as `client` would: a string for the system's shell, or an argument list."""
    if client.command_syntax == "powershell":
        return ["powershell", "-NoProfile", "-Command", command_line]
    return command_line if client.command_syntax in ("sh", "cmd") else shlex.split(command_line)


def _quote_for_powershell(text: str) -> str:
    """PowerShell also ends a single-quoted string at a typographic single quote."""
    return text if _is_plain_word(text) else "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"


def _is_plain_word(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z-]+", text))
