"""The review pages, the JSON API and MCP, on one loopback server."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.interfaces.web import (
        api,
        app,
        charts,
        errors,
        file_transfer,
        highlighting,
        labels,
        middleware,
        pages,
        provenance,
        rendering,
        server,
        sessions,
        tokens,
        translation,
        vault_pool,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
