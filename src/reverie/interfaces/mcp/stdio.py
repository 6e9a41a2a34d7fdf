"""The MCP server that a client starts as a subprocess."""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from pathlib import Path

from mcp.server.mcpserver import Context

import reverie
from reverie import Actor, NotAllowed, Vault, config, database, maintenance
from reverie.interfaces.background import MaintenanceWorker
from reverie.interfaces.mcp.responses import EXCLUDED_DIRECTORY_MESSAGE
from reverie.interfaces.mcp.tools import build_server
from reverie.scopes import is_excluded

MAINTENANCE_INTERVAL_SECONDS = 30.0
MAX_SQLITE_CACHE_BYTES = 8_000_000  # each open agent has a server, and the system caches the file once for all
MAX_CLIENT_NAME_CHARS = 40


class StdioServer:
    def __init__(
        self,
        path: Path,
        agent: str | None,
        scope: str | None,
        *,
        project_directory: Path | None = None,
        runs_maintenance: bool = False,
    ) -> None:
        self.agent, self.scope, self.project_directory = agent, scope, project_directory
        # Opened on first use, so that a damaged vault causes a tool error instead of terminating the server.
        self.get_person_vault: Callable[[], Vault] = cache(lambda: reverie.open(path))
        tasks = list(maintenance.MCP_SERVER_TASKS)
        if path != config.get_vault_path():  # the capture queue belongs to the default vault
            tasks.remove(maintenance.capture_transcripts)
        self.worker = MaintenanceWorker(lambda: [self.get_person_vault()], tasks, MAINTENANCE_INTERVAL_SECONDS)
        self.server = build_server(
            self._open_agent_vault,
            get_person_vault=self.get_person_vault,
            validate_write=self._validate_write,
            embedder_loader=self.worker.embedder_loader,
            lifespan=self._start_worker if runs_maintenance else None,
        )

    @asynccontextmanager
    async def _start_worker(self, _: object) -> AsyncIterator[None]:
        # The SDK has redirected stdout to stderr by now, so a library's output cannot corrupt the protocol stream.
        database.limit_cache_memory(MAX_SQLITE_CACHE_BYTES)
        self.worker.start_thread(preload_embedder=True)
        yield

    def _validate_write(self) -> None:
        """Agents remember unasked, and quote the person, so their writes would bypass the exclusion."""
        if self.project_directory and is_excluded(str(self.project_directory), config.load_settings().exclude):
            raise NotAllowed(EXCLUDED_DIRECTORY_MESSAGE)

    @contextmanager
    def _open_agent_vault(self, ctx: Context) -> Iterator[Vault]:
        self.worker.record_request()
        yield self.get_person_vault().acting_as(Actor("agent", self.agent or _get_client_name(ctx), self.scope))


def _get_client_name(ctx: Context) -> str:
    reported_name = ctx.session.client_params.client_info.name if ctx.session.client_params else ""
    return re.sub(r"[^a-z0-9]+", "-", reported_name.lower()).strip("-")[:MAX_CLIENT_NAME_CHARS] or "mcp"
