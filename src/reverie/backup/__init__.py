"""Backups, restores, exports and imports. None of them reintroduces an erased record."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.backup import export, markdown, snapshot, staging
else:
    __getattr__ = make_lazy_getattr(__name__)
