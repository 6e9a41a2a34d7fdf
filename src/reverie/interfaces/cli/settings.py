"""The `config` command."""

from pathlib import Path
from typing import Annotated

import typer

from reverie import authorization, config
from reverie.errors import InvalidInput
from reverie.interfaces.cli import console
from reverie.interfaces.cli.console import emit_json, open_vault, print_line
from reverie.serialization import to_json
from reverie.types import ALL_PROJECTS

app = typer.Typer()


@app.command("config")
def show_or_change_settings(
    name: Annotated[str | None, typer.Argument()] = None,
    value: Annotated[list[str] | None, typer.Argument(help="The new value; several for a list.")] = None,
) -> None:
    """Show the settings, or change one."""
    values = vars(config.load_settings())
    if name is not None and name not in values:
        raise InvalidInput(f"There is no setting {name!r}; `reverie config` lists them.")
    if name and value:
        authorization.require_person(console.get_actor(), "change settings")
        if name == "grants":
            value = [_parse_grant(argument) for argument in value if argument]
        elif name == "exclude":  # a hook would resolve a relative path against its own working directory
            value = [str(Path(argument).expanduser().resolve()) for argument in value if argument]
        values = vars(config.save_settings(**{name: _parse_setting_value(value, values[name])}))
    selected_values = {name: values[name]} if name else values
    if not emit_json(selected_values):
        for key, setting in selected_values.items():
            print_line(f"{key} = {to_json(setting)}")


def _parse_grant(argument: str) -> str:
    """Expand the scope to its full name, since a short name would match no scope."""
    agent, _, scope = argument.partition(":")
    if not agent or not scope:
        raise InvalidInput(f"grants entry {argument!r} must have the form AGENT:SCOPE, such as claude-code:personal.")
    if scope == ALL_PROJECTS:
        return argument
    with open_vault() as vault:
        return f"{agent}:{console.resolve_scope_option(vault, scope) or ''}"


def _parse_setting_value(words: list[str], current_value: object) -> object:
    if isinstance(current_value, list):
        return [argument for argument in words if argument]
    text = " ".join(words)
    if isinstance(current_value, bool):
        return {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}.get(
            text.lower(), text
        )
    return int(text) if isinstance(current_value, int) and text.isdecimal() else text
