"""A hub and its members' vaults and mirrors, as each released format wrote them, keep working."""

import re
import shutil
from pathlib import Path

import pytest

from reverie import config
from reverie.storage.migrations import FORMAT_VERSION
from tests.formats.make_hub import MEMBER_NAMES, redirect_membership
from tests.support.sharing import find_vaults_containing, recall_texts

FORMATS_DIRECTORY = Path(__file__).parents[1] / "formats"
INVOICE_TEXT = "供應商的發票寄到上海分公司"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def members(request, server, dsn, make_vault):
    import psycopg

    fixture_directory = FORMATS_DIRECTORY / str(request.param) / "hub"
    script = (fixture_directory / "hub.sql").read_text(encoding="utf-8")
    with psycopg.connect(dsn, autocommit=True) as connection:
        roles = ", ".join(re.findall(r"CREATE ROLE (\w+)", script))
        connection.execute(f"DROP ROLE IF EXISTS {roles}")
        connection.execute(script)
    shutil.copytree(fixture_directory, config.get_vault_directory(), ignore=shutil.ignore_patterns("*.sql"))
    for path in config.get_vault_directory().rglob("membership.json"):
        redirect_membership(path, server)
    return [make_vault(name) for name in MEMBER_NAMES]


def test_recall_before_first_sync_reads_frozen_mirror(members):
    lead, ana = members
    assert recall_texts(lead, "party") == ["The party is at Quillmarsh"]
    assert recall_texts(ana, "上海") == [INVOICE_TEXT]


def test_sync_frozen_mirror_updates_index_tokens(members):
    _, ana = members
    ana.hub_sync()
    assert recall_texts(ana, "应") == [INVOICE_TEXT]


def test_sync_frozen_hub_verifies_and_transfers_only_pending_changes(members):
    lead, ana = members
    results = [vault.hub_sync(check=True) for vault in (ana, lead, ana)]
    assert [(result.published, result.pulled, result.removed, result.rejected) for result in results] == [
        (1, 0, 0, []),
        (0, 1, 1, []),
        (0, 0, 0, []),
    ]
    assert recall_texts(lead, "backups") == ["Backups run at midnight"]
    assert find_vaults_containing("Quillmarsh") == set()
    assert ana.check_receipt(ana.receipts()[0]["id"]).unconfirmed == []
    assert lead.verify().ok
    assert ana.verify().ok


def test_sync_frozen_hub_keeps_ruling_and_adoption(members):
    lead, _ = members
    lead.hub_sync()
    (ruling,) = lead.hub_conflicts(settled=True)
    assert ruling.grounds == "It moved in May"
    assert lead.recompute(ruling.keep).problems == []
    assert "Zanzibar" in lead.context(scope="shop").text
    assert lead.hub_merge().queued == []


def test_forget_in_frozen_hub_erases_mirror_and_adopted_copy(members):
    lead, ana = members
    ana.forget(matching="Zanzibar")
    ana.hub_sync()
    lead.hub_sync()
    assert find_vaults_containing("Zanzibar", "Résumé", "resum") == set()


def test_join_frozen_hub_pulls_memories_with_triggers(members, make_vault):
    lead, _ = members
    rule_id = lead.remember("Install with uv", kind="rule", scope="shop", commands=["pip install"]).memory.id
    lead.hub_sync()
    ben = make_vault("ben")
    assert ben.hub_join(lead.hub_invite("ben", "shop").invitation).rejected == []
    assert ben.get(f"{rule_id}@lead").detail["commands"] == ["pip install"]
    assert recall_texts(ben, "tag release") == ["Tag each release"]
