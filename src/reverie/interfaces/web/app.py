"""The application: pages, API and MCP behind the authentication middleware."""

import threading
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from importlib.metadata import version
from typing import cast

from fastapi import FastAPI, Request
from mcp.server.mcpserver import Context
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from reverie import Vault, maintenance
from reverie.interfaces.background import MaintenanceWorker
from reverie.interfaces.mcp.tools import build_server
from reverie.interfaces.web import api, errors, pages, rendering
from reverie.interfaces.web.middleware import AuthenticationMiddleware
from reverie.interfaces.web.sessions import Authenticator


def build_app(authenticator: Authenticator) -> ASGIApp:
    worker = MaintenanceWorker(lambda: authenticator.vaults, (_score_recent_turns, *maintenance.WEB_SERVER_TASKS))
    mcp_server = build_server(_get_call_vault, embedder_loader=worker.embedder_loader)
    # Stateless, so that no MCP session outlives its token or passes to another.
    mcp = mcp_server.streamable_http_app(stateless_http=True, json_response=True)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        threading.Thread(target=rendering.compile_templates, daemon=True).start()
        with worker.run_in_background():
            async with mcp_server.session_manager.run():
                yield

    app = FastAPI(
        title="Reverie",
        summary="Each call of the library is a POST, with its arguments as a JSON object.",
        version=version("reverie"),
        docs_url=None,  # both viewers load scripts from another host
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        max_body_size=errors.MAX_BODY_BYTES,
        exception_handlers=dict.fromkeys(errors.HANDLED_ERRORS, errors.handle_error),
        lifespan=lifespan,
    )
    app.state.embedder_loader = worker.embedder_loader
    app.include_router(pages.router)
    app.include_router(api.build_router())
    app.add_route("/mcp", mcp.routes[0].endpoint, ["POST"], include_in_schema=False)  # type: ignore[attr-defined]
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))

    async def track_activity(scope: Scope, receive: Receive, send: Send) -> None:
        worker.record_request()
        await app(scope, receive, send)
        worker.record_request()

    return AuthenticationMiddleware(track_activity, authenticator)


def _score_recent_turns(run: maintenance.MaintenanceRun) -> None:
    """Fill the cache behind /rules while the server is idle."""
    run.vault.rules(all_scopes=True, limit=1)


def _get_call_vault(context: Context) -> AbstractContextManager[Vault]:
    return nullcontext(cast(Request, context.request_context.request).state.vault)
