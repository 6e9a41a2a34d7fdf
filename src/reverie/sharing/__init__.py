"""Shared reads with isolated writes: mounts on one machine, and a PostgreSQL hub between machines."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.sharing import adoption, hub, hub_operations, integration, mount_cache, mounts, types
else:
    __getattr__ = make_lazy_getattr(__name__)
