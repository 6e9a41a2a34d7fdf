"""Self-tests that call the public `Vault` API: the isolation test and the governance assessment."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.diagnostics import assessment, isolation
else:
    __getattr__ = make_lazy_getattr(__name__)
