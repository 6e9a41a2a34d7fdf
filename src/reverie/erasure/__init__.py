"""The implementation of `forget`: select, plan, apply in one transaction, purge old pages, sign a receipt."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.erasure import (
        executor,
        imported_rules,
        phrases,
        plan,
        purge,
        receipts,
        remnants,
        repeats,
        selection,
        spans,
        workflow,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
