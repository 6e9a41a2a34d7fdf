"""`reverie serve` and `reverie token`."""

import sys
import threading
import webbrowser
from contextlib import suppress
from typing import Annotated

import typer

from reverie import authorization
from reverie.interfaces import web
from reverie.interfaces.cli import console
from reverie.interfaces.web import tokens
from reverie.serialization import to_json, to_json_value

app = typer.Typer()
token_app = typer.Typer(help="Tokens for the HTTP API and for MCP over HTTP.", no_args_is_help=True)
app.add_typer(token_app, name="token")


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 7383,
    browser: Annotated[bool, typer.Option(help="From a terminal, open the page in a browser.")] = True,
) -> None:
    """Serve the review pages, the JSON API and MCP on this machine, and print a link that signs in."""
    with console.open_vault() as vault, suppress(KeyboardInterrupt):
        server = web.server.Server(vault, port)
        print(to_json({"url": server.create_link()}), flush=True)
        if not authorization.is_person(vault.actor):
            console.print_line("An agent started this server, so its link can't approve or erase.", err=True)
        if sys.stdout.isatty() and not console.options.json:
            console.print_line(("Ctrl-C stops the server, and with it the link.", "dim"), err=True)
            if browser:  # other users can read a command line, so this link works once
                threading.Thread(
                    target=webbrowser.open, args=[server.create_link(single_use=True)], daemon=True
                ).start()
        server.run()


@token_app.command()
def create(
    name: Annotated[str, typer.Argument(help="Who uses it. An agent's name is the one in grants.")],
    role: Annotated[tokens.Role, typer.Option(help="An agent can't approve or erase; a reader can't write.")] = "agent",
    scope: Annotated[str | None, typer.Option("--scope", "-s", help="An agent's project; by default, none.")] = None,
) -> None:
    """Make a token for this vault. Its secret is shown once."""
    with console.open_vault() as vault:
        token, secret = tokens.create_token(
            vault, name, role, console.resolve_scope_option(vault, scope) if scope else None
        )
    if not console.emit_json(to_json_value(token) | {"token": secret}):
        console.print_line(secret)
        console.print_line((f"{_format_token(token)}\nOnly its hash is kept, so copy it now.", "dim"), err=True)


@token_app.command("list")
def list_tokens() -> None:
    """List this vault's tokens."""
    with console.open_vault() as vault:
        vault_tokens = tokens.list_tokens(vault)
    if not console.emit_json(vault_tokens):
        console.print_line(
            "\n".join(map(_format_token, vault_tokens)) or "No tokens; `reverie token create NAME` makes one."
        )


@token_app.command()
def revoke(token: Annotated[str, typer.Argument(help="Its id or name.")]) -> None:
    """Revoke a token at once, also on a running server."""
    with console.open_vault() as vault:
        revoked = tokens.revoke_token(vault, token)
    if not console.emit_json(revoked):
        console.print_line(f"Revoked {_format_token(revoked)}")


def _format_token(token: tokens.Token) -> str:
    return " · ".join(filter(None, [token.id, token.name, token.role, token.scope, token.created[:10]]))
