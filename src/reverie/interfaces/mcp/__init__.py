"""Reverie as an MCP server."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.interfaces.mcp import elicitation, errors, responses, sdk_import, stdio, tools
else:
    __getattr__ = make_lazy_getattr(__name__)
