import re

import pytest

import reverie
from reverie import config


@pytest.fixture
def dsn():
    pytest.importorskip("psycopg", reason="needs the hub extra")
    from benchmarks import postgres

    if (programs := postgres.find_bin_directory()) is None:
        pytest.skip("needs the PostgreSQL server's programs (initdb, pg_ctl), version 15 or later")
    with postgres.run_server(programs, fsync="off") as postgres_server:
        yield postgres_server.dsn


def test_hub_pages_as_steward_rule_on_conflict_and_adopt_memory(make_client, vault, dsn):
    vault.hub_init(dsn, "lead")
    vault.hub_publish("shop")
    vault.remember("Search listens on port 7001", scope="shop", key="search.port")
    with reverie.open(config.get_vault_path("laptop")) as member:
        member.hub_join(vault.hub_invite("laptop", "shop").invitation)
        member.hub_publish("shop")
        member.remember("Search listens on port 7002", scope="shop", key="search.port")
        member.hub_sync()
        vault.hub_merge()
        member.hub_sync()
        assert "steward rules on this" in make_client("person", vault=member).get("/conflicts").text

    steward, (dispute,) = make_client("person"), vault.hub_conflicts()
    assert "1 conflict between its writers.</a>" in steward.get("/").text
    page = steward.get("/conflicts").text
    assert re.findall(r"port <(?:del|ins)>(\d+)", page) == ["7001", "7002"]
    member_memory_id = re.search(r'name="keep" value="(\w+@laptop)"', page)[1]
    assert steward.post("/conflicts/rule", data={"id": dispute.id, "keep": member_memory_id}).status_code == 422
    steward.post("/conflicts/rule", data={"id": dispute.id, "keep": member_memory_id, "grounds": "Checked with curl"})
    assert [(ruling.keep, ruling.grounds) for ruling in vault.hub_conflicts(settled=True)] == [
        (member_memory_id, "Checked with curl")
    ]

    assert f'href="/memories/{member_memory_id}"' in steward.get("/memories", params={"q": "search port"}).text
    assert "Adopt into this vault" in steward.get(f"/memories/{member_memory_id}").text
    adopted_url = steward.post(f"/memories/{member_memory_id}/adopt").headers["location"]
    assert "7002" in steward.get(adopted_url).text
    assert vault.get(adopted_url.rpartition("/")[2]).confirmed
