"""Sync between one person's machines, through a directory that their own file-sync tool carries.

Each machine keeps an encrypted replica of its vault in its own subdirectory, and merges the replicas of the others.
Merging is idempotent, so a file may be late, repeated or out of order.
"""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.sync import (
        comparison,
        directory,
        histories,
        integration,
        locations,
        membership,
        merger,
        message_loader,
        operations,
        publisher,
        redactions,
        revisions,
        segments,
        session,
        types,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
