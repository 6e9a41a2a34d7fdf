"""Errors as an MCP client sees them."""

from collections.abc import Iterator
from contextlib import contextmanager

from mcp.server.mcpserver.exceptions import ToolError

from reverie import ReverieError


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise a `ReverieError` as a `ToolError`, the only exception whose message the SDK passes to the client."""
    try:
        yield
    except ReverieError as error:
        raise ToolError(str(error)) from error
