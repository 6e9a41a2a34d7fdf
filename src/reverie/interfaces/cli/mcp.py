"""`reverie mcp`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from reverie import interfaces
from reverie.errors import NotAllowed
from reverie.interfaces.cli import console
from reverie.scopes import resolve_scope

app = typer.Typer()


@app.command()
def mcp(
    agent: Annotated[str | None, typer.Option(help="The name on its writes; by default, the client's own.")] = None,
    project: Annotated[Path | None, typer.Option(help="The project's directory; by default, the current one.")] = None,
    no_project: Annotated[bool, typer.Option("--no-project", help="Work in the global scope.")] = False,
) -> None:
    """Serve MCP on stdin and stdout. An agent's client runs this."""
    if agent in ("hermes", "openclaw") and (reason := interfaces.setup.gateways.find_refusal_reason(agent)):
        raise NotAllowed(reason)
    with interfaces.mcp.sdk_import.defer_unused_sdk_parts():
        stdio = interfaces.mcp.stdio
    # With no directory open, an editor passes its placeholder unexpanded.
    directory = project or Path(os.environ.get("CLAUDE_PROJECT_DIR") or ".")
    scope = None if no_project or not directory.is_dir() else resolve_scope(directory)
    stdio.StdioServer(
        console.resolve_vault_path(console.options.vault),
        agent,
        scope,
        project_directory=None if no_project else directory.resolve(),
        runs_maintenance=True,
    ).server.run()
    os._exit(0)  # the model may be mid-batch on its thread, and aborts if the interpreter shuts down around it
