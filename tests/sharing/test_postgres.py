import re

import pytest

from reverie.sharing.types import HubUnreachable

pytest.importorskip("psycopg", reason="needs the hub extra")

from reverie.sharing.hub import postgres


@pytest.mark.parametrize(
    ("dsn", "expected_mode"),
    [
        ("postgresql://db.example/reverie", "require"),
        ("postgresql://127.0.0.1.example/reverie", "require"),
        ("postgresql://localhost,db.example/reverie", "require"),
        ("postgresql://db.example/reverie?sslmode=disable", "disable"),
        ("postgresql://127.0.0.1/reverie", None),
        ("postgresql://[::1]/reverie", None),
        ("host=/run/postgresql", None),
        ("host=/run/postgresql,db.example.org", "require"),
        ("host=LOCALHOST,::1", None),
    ],
)
def test_require_tls_if_remote_sets_mode_only_for_remote_host(monkeypatch, dsn, expected_mode):
    monkeypatch.delenv("PGSSLMODE", raising=False)
    assert postgres.require_tls_if_remote(postgres.parse_dsn(dsn)).get("sslmode") == expected_mode


def test_hub_join_remote_host_without_tls_fails(team, make_vault, monkeypatch):
    invitation, ana = team.lead.hub_invite("ana", "shop").invitation, make_vault("ana")
    monkeypatch.setattr(postgres, "_LOCAL_HOST_PATTERN", re.compile(""))  # the test's server counts as remote
    with pytest.raises(HubUnreachable, match="SSL"):
        ana.hub_join(invitation)
    monkeypatch.setenv("PGSSLMODE", "disable")
    assert ana.hub_join(invitation).rejected == []
