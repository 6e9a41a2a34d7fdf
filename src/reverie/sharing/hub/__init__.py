"""The hub: signed replication of confirmed memories through PostgreSQL, and arbitration between writers."""

from typing import TYPE_CHECKING

from reverie.lazy_import import make_lazy_getattr

if TYPE_CHECKING:
    from reverie.sharing.hub import (
        admin,
        arbitration,
        candidates,
        client,
        confirmations,
        conflict_policy,
        facts,
        member,
        membership,
        ontology,
        ontology_update,
        postgres,
        projection,
        propagation,
        protocol,
        pull,
        push,
        revocations,
        status,
        sync,
        verification,
    )
else:
    __getattr__ = make_lazy_getattr(__name__)
