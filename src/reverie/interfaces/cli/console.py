"""What all commands share: the common options, the vault, the default scope, and output."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import reverie
from reverie import config
from reverie.errors import InvalidInput, NotFound
from reverie.interfaces.arguments import GLOBAL_SCOPE_NAME, expand_scope_name, find_similar_scope, get_known_scopes
from reverie.interfaces.clients import find_calling_agent
from reverie.interfaces.formatting import CONTROL_CHARACTER_REPLACEMENTS
from reverie.scopes import resolve_scope
from reverie.serialization import to_json
from reverie.types import Actor, Memory, StoredMessage

Scope = Annotated[str | None, typer.Option("--scope", "-s", help="A project; by default, this directory's.")]
Global = Annotated[bool, typer.Option("--global", "-g", help="No project: the global scope.")]
AllScopes = Annotated[bool, typer.Option("--all-scopes", "-a", help="Every scope at once.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would change, and change nothing.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Don't ask.")]


@dataclass
class Options:
    json: bool = False
    as_person: bool = False
    vault: str | None = None


options = Options()


def extract_common_options(argv: Sequence[str]) -> list[str]:
    """Store the options that every command accepts, from anywhere before a `--`, and return the other arguments."""
    options.json, options.as_person, options.vault = False, False, None
    remaining_arguments, arguments = [], iter(argv)
    for argument in arguments:
        if argument == "--":
            remaining_arguments += [argument, *arguments]
        elif argument == "--json":
            options.json = True
        elif argument == "--as-person":
            options.as_person = True
        elif argument.partition("=")[0] == "--vault":
            options.vault = argument.partition("=")[2] if "=" in argument else next(arguments, "")
        else:
            remaining_arguments.append(argument)
    return remaining_arguments


def get_actor() -> Actor:
    agent = find_calling_agent(os.environ)
    if agent is None or options.as_person:
        return Actor(overridden=agent is not None)
    return Actor("agent", agent, get_current_scope())


def resolve_vault_path(name: str | None) -> Path:
    """Resolve a vault name or path. Only the default vault is created on first use, so that a typo creates none."""
    if name is None or name == "default":
        return config.get_vault_path()
    path = Path(name).expanduser() if Path(name).suffix or Path(name).name != name else config.get_vault_path(name)
    if not path.exists():
        raise NotFound(f"There is no vault {name}; `reverie vault list` shows them, and `vault create` makes one.")
    return path


def open_vault() -> reverie.Vault:
    return reverie.open(resolve_vault_path(options.vault), actor=get_actor())


def get_current_scope() -> str | None:
    return resolve_scope(Path.cwd())


def resolve_scope_option(
    vault: reverie.Vault, scope: str | None, everywhere: bool = False, *, is_write: bool = False
) -> str | None:
    """Return the scope that --scope or --global selects, by default the working directory's project."""
    if everywhere and scope:
        raise InvalidInput("--scope and --global exclude each other; give one.")
    if not scope:
        return None if everywhere else get_current_scope()
    known_scopes = get_known_scopes(vault, get_current_scope())
    if (scope := expand_scope_name(scope, known_scopes)) and scope not in known_scopes:
        _warn_about_unknown_scope(scope, find_similar_scope(scope, known_scopes), is_write)
    return scope or None


def _warn_about_unknown_scope(scope: str, similar_scope: str | None, is_write: bool) -> None:
    """Scripts create scopes deliberately, so confirmation is requested only on a terminal."""
    problem = f"{scope} is a new scope" if is_write else f"Nothing is stored in the scope {scope}"
    hint = f"did you mean {similar_scope}?" if similar_scope else "`reverie status` lists the others."
    print_line(("note: ", "yellow"), f"{problem}; {hint}", err=True)
    if is_write and similar_scope and sys.stdin.isatty():
        typer.confirm(f"Start the scope {scope}?", abort=True, err=True)


def read_text(name: str) -> str:
    """Read the UTF-8 file `name`, or stdin if `name` is "-"."""
    try:
        return (sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput(f"{'The input' if name == '-' else name} is not UTF-8; convert it, and try again.") from None


def read_secret(argument: str, prompt: str) -> str:
    """Read stdin if `argument` is "-", which keeps the secret out of the shell's history and the process list."""
    if argument != "-":
        return argument
    return str(typer.prompt(prompt, hide_input=True, err=True)) if sys.stdin.isatty() else read_text("-").strip()


def emit_json(result: Any) -> bool:
    """Print `result` as JSON if --json was given, and return whether it was."""
    if options.json:
        print(to_json(result))
    return options.json


def print_line(*parts: str | tuple[str, str], err: bool = False) -> None:
    """Print to stdout, or to stderr under --json. A part is text, or (text, "dim" | "bold" | a colour)."""
    typer.echo("".join(map(_apply_style, parts)), err=err or options.json)


def _apply_style(part: str | tuple[str, str]) -> str:
    if isinstance(part, str):
        return part.translate(CONTROL_CHARACTER_REPLACEMENTS)
    text, style = part[0].translate(CONTROL_CHARACTER_REPLACEMENTS), part[1]
    if os.environ.get("NO_COLOR"):
        return text
    if style in ("dim", "bold"):
        return typer.style(text, dim=style == "dim" or None, bold=style == "bold" or None)
    return typer.style(text, fg=style)


def print_warnings(warnings: Sequence[str]) -> None:
    for warning in warnings:
        print_line(("warning: ", "yellow"), warning)


def exit_with_error(message: str, code: int = 1) -> NoReturn:
    emit_json({"error": message})
    print_line(("error: ", "red"), message, err=True)
    sys.exit(code)


def require_confirmation(question: str, yes: bool) -> None:
    """Raise unless `yes` is true or the person confirms `question` on a terminal."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise InvalidInput("Nothing was changed: there is no terminal to ask on. Add --yes to go ahead.")
    typer.confirm(question, abort=True, err=True)


@contextmanager
def show_progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Yields `report(done, total)`, which draws a bar on a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def to_local_time(time: datetime) -> datetime:
    """A memory's timestamps all have the UTC offset of its start, which is wrong after a daylight-saving change."""
    return time.astimezone(config.load_settings().zone)


def format_caption(record: Memory | StoredMessage) -> str:
    """Format the id, date, source and confirmation status that accompany every printed record."""
    if isinstance(record, StoredMessage):
        source_location = record.source and Path(record.source).name + (f":{record.line}" if record.line else "")
        labels = [
            f"{record.time:%Y-%m-%d %H:%M}",
            record.speaker or record.role,
            record.event,
            record.scope,
            source_location,
        ]
    else:
        confirmation = f"{'confirmed' if record.confirmed else 'inferred'} {record.confidence:.2f}"
        labels = [
            f"{record.observed_at:%Y-%m-%d}",
            record.kind,
            record.scope or GLOBAL_SCOPE_NAME,
            record.origin,
            confirmation,
        ]
        labels += [
            f"until {to_local_time(record.valid_to):%Y-%m-%d}"
            if record.valid_to and record.status == "active"
            else None
        ]
        labels += [record.status if record.status != "active" else None, "disputed" if record.disputed else None]
    return " · ".join(filter(None, [record.id, *labels]))


def print_record(record: Memory | StoredMessage, text: str | None = None, indent: str = "") -> None:
    print_line(indent + (record.text if text is None else text).replace("\n", "\n" + indent))
    print_line((f"{' ' * len(indent)}  {format_caption(record)}", "dim"))
