"""Evidence that nothing was altered: ledger verification, signed checkpoints and provenance."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.audit import attestation, checkpoints, log, provenance, verification
else:
    __getattr__ = make_lazy_getattr(__name__)
