"""The `reverie` command. It imports only the module that defines the requested command."""

import atexit
import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

import typer
from typer.core import TyperGroup

from reverie.errors import ReverieError
from reverie.interfaces.cli import console

# The sections of --help, each with its modules and their commands.
SECTIONS = {
    "Start": {
        "demo": "demo",
        "onboarding": "init",
        "setup": "connect disconnect doctor pause resume exclude",
        "mcp": "mcp",
        "imports": "import",
    },
    "Remember and recall": {
        "memories": "remember list show edit retire history entity status",
        "settings": "config",
        "search": "recall index context core served",
        "conversations": "conversations",
    },
    "Learn and review": {
        "dream": "dream rollback feedback reflect",
        "guidance": "rules skills",
        "review": "review pending approve reject conflicts decisions undo",
        "serve": "serve token",
        "study": "study",
    },
    "Prove and erase": {
        "audit": "verify checkpoint log trace assess",
        "erasure": "forget receipt",
        "backup": "export backup restore",
        "vaults": "vault",
    },
    "Share": {"sync": "sync", "sharing": "share mount", "hub": "hub"},
}
COMMANDS_BY_MODULE = {module: commands.split() for section in SECTIONS.values() for module, commands in section.items()}
MAIN_COMMANDS = (
    "init",
    "review",
    "rules",
    "remember",
    "recall",
    "conversations",
    "forget",
    "serve",
    "status",
    "doctor",
)
HELP = """Long-term memory and learning for you and your agents.

Every command also takes --json, --vault NAME (or a file's path) and --as-person."""


class SectionedGroup(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        main_names = [name for name in MAIN_COMMANDS if name in self.commands]
        with formatter.section("Commands"):
            formatter.write_dl([(name, self.commands[name].get_short_help_str(200)) for name in main_names])
        names_by_title = {
            title: [name for module in modules for name in COMMANDS_BY_MODULE[module] if name not in MAIN_COMMANDS]
            for title, modules in SECTIONS.items()
        }
        with formatter.section("More, each explained by `reverie COMMAND --help`"):
            formatter.write_dl([(title, ", ".join(names)) for title, names in names_by_title.items()])


def build_app(command: str = "") -> typer.Typer:
    app = typer.Typer(
        cls=SectionedGroup, help=HELP, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(lambda: None)
    defining_modules = [module for module, commands in COMMANDS_BY_MODULE.items() if command in commands]
    for module in defining_modules or COMMANDS_BY_MODULE:
        app.add_typer(import_module(f"{__name__}.{module}").app)
    return app


def main(argv: Sequence[str] | None = None) -> NoReturn:
    atexit.register(gc.freeze)  # garbage collection at exit would take a tenth of a short command's time
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    args = console.extract_common_options(sys.argv[1:] if argv is None else argv) or ["--help"]
    if args == ["--version"]:
        from importlib.metadata import version

        if not console.emit_json({"version": version("reverie")}):
            console.print_line(f"reverie {version('reverie')}")
        sys.exit(0)
    try:
        sys.exit(build_app(args[0])(args, prog_name="reverie", standalone_mode=False) or 0)
    except (ReverieError, OSError) as error:
        console.exit_with_error(str(error))
    except typer.Abort:
        console.exit_with_error("Stopped.")
    except typer.TyperException as error:
        _exit_with_usage_error(error)


def _exit_with_usage_error(error: Any) -> NoReturn:
    message, context = error.format_message(), getattr(error, "ctx", None)
    if message.startswith("Usage:"):  # a group of commands, called without one
        console.print_line(message)
        sys.exit(2)
    console.exit_with_error(
        f"{' '.join(message.split())} See `{context.command_path if context else 'reverie'} --help`.", 2
    )
