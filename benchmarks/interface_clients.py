"""Call one feature of the default vault through the library, the CLI, MCP, a hook or HTTP."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from benchmarks.agents import run_hook
from benchmarks.common import BIN_DIRECTORY
from reverie import Vault
from reverie.interfaces.web import tokens
from reverie.interfaces.web.api.endpoints import ENDPOINTS
from reverie.scopes import resolve_scope

INTERFACES = ("library", "CLI", "MCP", "hook", "HTTP")
_HTTP_PATHS = {endpoint.path for endpoint in ENDPOINTS}

type Arguments = dict[str, Any]


@dataclass
class Feature:
    """`make_arguments` returns the keyword arguments of one call, which also fill the placeholders in `cli`."""

    name: str
    method: str
    cli: str
    make_arguments: Callable[[], Arguments] = dict
    mcp: str = ""  # the tool's name
    hook: str = ""  # the event's name
    is_scoped: bool = False  # `method` takes the scope that the other interfaces derive from the directory

    @property
    def http_path(self) -> str:
        path = self.method.replace(".", "/")
        return path if path in _HTTP_PATHS else ""

    def list_interfaces(self) -> list[str]:
        entry_points = self.method, self.cli, self.mcp, self.hook, self.http_path
        return [name for name, entry_point in zip(INTERFACES, entry_points, strict=True) if entry_point]


class InterfaceClients:
    def __init__(self, vault: Vault, project_directory: Path, stack: ExitStack) -> None:
        self.vault, self.project_directory, self.scope = vault, project_directory, resolve_scope(project_directory)
        self.portal = stack.enter_context(start_blocking_portal())
        server = StdioServerParameters(
            command=str(BIN_DIRECTORY / "reverie"), args=["mcp"], env=dict(os.environ), cwd=project_directory
        )
        self.client = stack.enter_context(self.portal.wrap_async_context_manager(Client(server)))
        self.web = stack.enter_context(_start_web_server(vault, project_directory))
        while "note" in json.loads(self.call_tool("recall", {"query": "is the model loaded?"})):
            time.sleep(0.2)

    def call_tool(self, name: str, arguments: Arguments) -> str:
        result = self.portal.call(self.client.call_tool, name, arguments)
        assert not result.is_error, result
        return result.content[0].text

    def run_command(self, *words: str) -> None:
        process = subprocess.run([BIN_DIRECTORY / "reverie", *words], cwd=self.project_directory, capture_output=True)
        assert process.returncode == 0, process

    def call_feature(self, interface: str, feature: Feature, arguments: Arguments) -> None:
        method_arguments = arguments | ({"scope": self.scope} if feature.is_scoped else {})
        match interface:
            case "library":
                owner, _, method = feature.method.rpartition(".")
                ids = method_arguments.pop("ids", ())
                getattr(self.vault.study if owner else self.vault, method)(*ids, **method_arguments)
            case "CLI":
                self.run_command(*(word.format(**arguments) for word in feature.cli.split()))
            case "MCP":
                self.call_tool(feature.mcp, arguments)
            case "hook":
                fields = {name.replace("path", "transcript_path"): value for name, value in arguments.items()}
                run_hook(self.project_directory, feature.hook, **fields)
            case "HTTP":
                self.web.post(f"/api/{feature.http_path}", json=method_arguments).raise_for_status()


@contextmanager
def _start_web_server(vault: Vault, directory: Path) -> Iterator[httpx2.Client]:
    _, secret = tokens.create_token(vault, "bench", "person", None)
    command = [BIN_DIRECTORY / "reverie", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE) as server:
        try:
            address = urlsplit(json.loads(server.stdout.readline())["url"]).netloc
            headers = {"Authorization": f"Bearer {secret}"}
            with httpx2.Client(base_url=f"http://{address}", headers=headers, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.terminate()
