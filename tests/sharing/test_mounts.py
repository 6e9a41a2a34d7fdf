import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from reverie import Actor, InvalidInput, Message, NotAllowed, NotFound
from reverie.sharing.mount_cache import MountCache
from reverie.storage import ledger
from tests.support.sharing import (
    DEPLOY_TEXT,
    find_files_containing,
    recall_texts,
)


@pytest.fixture
def work(make_vault, vault):
    """Grants "shop" to the default vault, which mounts it."""
    work = make_vault("work")
    work.grant(vault.path, "shop")
    vault.mount(work.path)
    return work


def test_mount_without_grant_is_denied(make_vault, vault):
    work = make_vault("work")
    work.remember(DEPLOY_TEXT)
    with pytest.raises(NotAllowed):
        vault.mount(work.path)
    with pytest.raises(InvalidInput):
        work.grant(vault.path)
    with pytest.raises(InvalidInput, match=work.path.name):
        work.grant(work.path, "shop")
    assert vault.sharing_status().mounts == []
    assert vault.recall("deploys", mode="fast") == []


def test_recall_ranks_mounted_and_local_memories_together(vault, work):
    vault.remember("The release notes are written on Mondays", scope="shop")
    vault.remember("Hotfix deploys skip the release branch review queue entirely", scope="shop")
    shared_memory = work.remember(DEPLOY_TEXT, scope="shop").memory
    ledger_seq = ledger.get_head_seq(work.store)

    hits = vault.recall(DEPLOY_TEXT, scope="shop", mode="fast", floor=False)
    assert [hit.mount for hit in hits] == ["work", None, None]
    assert hits[0].id == f"{shared_memory.id}@work"
    assert hits[0].record.origin == "shared"
    assert hits[0].record.confirmed is False
    assert len(vault.recall(DEPLOY_TEXT, scope="shop", mode="fast", limit=1)) == 1
    assert [
        hit.mount for hit in vault.recall(DEPLOY_TEXT, scope="shop", mode="fast", floor=False, confirmed=True, limit=1)
    ] == [None]
    assert [hit.mount for hit in vault.recall(DEPLOY_TEXT, scope="shop", mode="fast", confirmed=False)] == ["work"]
    with pytest.raises(NotFound):
        vault.edit(hits[0].id, "Deploys go out from anywhere")
    assert ledger.get_head_seq(work.store) == ledger_seq


def test_mount_hides_messages_and_ungranted_scopes(vault, work):
    work.ingest([Message("1", "s", datetime.now(UTC), "user", f"Mind the zebra. {DEPLOY_TEXT}", scope="shop")])
    shared = work.remember(DEPLOY_TEXT, scope="shop", quote="Mind the zebra").memory
    private_memories = [work.remember("A zebra lives here", scope=scope).memory for scope in ("blog", None)]
    proposed = work.acting_as(Actor("agent", "codex", "shop")).remember("Feed the zebra", "rule", scope="shop").memory

    assert vault.recall("zebra", all_scopes=True, mode="fast", floor=False) == []
    for record_id in shared.anchors[0].record, proposed.id, *(memory.id for memory in private_memories):
        assert work.get(record_id)
        assert vault.get(f"{record_id}@work") is None
    assert "zebra" not in repr([vault.get(f"{shared.id}@work"), vault.recall("deploys", scope="shop", mode="fast")])
    assert vault.scopes() == ["shop"]
    blog_agent = vault.acting_as(Actor("agent", "codex", "blog"))
    assert blog_agent.recall("deploys", all_scopes=True, mode="fast") == []
    assert blog_agent.scopes() == []


def test_grant_is_not_transitive(vault, work, make_vault):
    third = make_vault("third")
    memory = work.remember(DEPLOY_TEXT, scope="shop").memory
    with pytest.raises(NotAllowed):
        third.mount(work.path)
    vault.adopt(f"{memory.id}@work")
    vault.grant(third.path, "shop")
    third.mount(vault.path)
    assert recall_texts(third, "deploys") == []


def test_revoke_applies_at_next_call(vault, work):
    memory = work.remember(DEPLOY_TEXT, scope="shop").memory
    work.grant(vault.path, None)
    work.remember("Deploys need a ticket")
    assert len(recall_texts(vault, "deploys")) == 2
    assert work.revoke(vault.path, "shop").scopes == [None]
    assert recall_texts(vault, "deploys") == ["Deploys need a ticket"]
    assert vault.get(f"{memory.id}@work") is None
    work.revoke(vault.path)
    assert recall_texts(vault, "deploys") == []
    assert "revoked" in vault.sharing_status().mounts[0].problem


def test_forget_scope_revokes_only_its_grant(vault, work):
    work.grant(vault.path, "blog")
    work.remember(DEPLOY_TEXT, scope="shop")
    work.forget(scope="shop")
    assert vault.sharing_status().mounts[0].scopes == ["blog"]


def test_adopted_rule_is_injected_until_source_is_erased(vault, work):
    rule = work.remember("Always ask Quillmarsh confirmed_before a deploy", "rule", scope="shop").memory
    assert "Quillmarsh" not in vault.context(scope="shop").text + vault.context("ask about the deploy", "shop").text
    copy = vault.adopt(f"{rule.id}@work")
    assert "Quillmarsh" in vault.context(scope="shop").text

    vault.unmount("work")
    work.forget(rule.id)
    assert copy.id in vault.sync_if_joined().erased
    assert find_files_containing("quillmarsh") == []
    assert vault.verify().ok


def test_independently_confirmed_memory_survives_source_erasure(vault, work):
    confirmed_before, confirmed_after = (
        work.remember(text, scope="shop").memory for text in (DEPLOY_TEXT, "Refunds take a week")
    )
    local_memory = vault.remember(DEPLOY_TEXT, scope="shop").memory
    assert vault.adopt(f"{confirmed_before.id}@work").id == local_memory.id
    vault.adopt(f"{confirmed_after.id}@work")
    vault.remember("Refunds take a week", scope="shop")
    work.forget(confirmed_before.id, confirmed_after.id)
    vault.sync_if_joined()
    assert {memory.text for memory in vault.memories("shop")} == {DEPLOY_TEXT, "Refunds take a week"}


def test_source_edit_requests_retirement_of_adopted_copy(vault, work):
    memory = work.remember(DEPLOY_TEXT, scope="shop").memory
    copy = vault.adopt(f"{memory.id}@work")
    work.edit(memory.id, "Deploys go out from main")
    vault.sync_if_joined()
    assert vault.get(copy.id).text == DEPLOY_TEXT
    assert [(item.type, item.targets[0].id) for item in vault.pending()] == [("retire", copy.id)]
    assert "Deploys go out from main" in recall_texts(vault, "deploys")


def test_missing_source_vault_keeps_adopted_copies(vault, work):
    memory = work.remember(DEPLOY_TEXT, scope="shop").memory
    vault.adopt(f"{memory.id}@work")
    work.close()
    vault.store.get_feature_state(MountCache).close()  # Windows cannot delete an open file
    work.path.unlink()
    assert vault.sync_if_joined().erased == []
    assert recall_texts(vault, "deploys") == [DEPLOY_TEXT]
    assert "missing" in vault.sharing_status().mounts[0].problem


def test_cli_grants_mounts_adopts_and_revokes(cli, make_vault):
    memory = make_vault("work").remember(DEPLOY_TEXT, scope="shop").memory
    ref = f"{memory.id}@work"
    assert cli("share", "list", "--json") == {"grants": [], "mounts": [], "hub": None}
    cli("share", "grant", "default", "--vault", "work", code=1)
    assert cli("share", "grant", "default", "--scope", "shop", "--vault", "work", "--json")["scopes"] == ["shop"]
    assert cli("mount", "work", "--json")["scopes"] == ["shop"]
    [grant] = cli("share", "list", "--vault", "work", "--json")["grants"]
    assert Path(grant["path"]).stem == "default"
    assert grant["scopes"] == ["shop"]
    assert "shop" in cli("share", "list", "--vault", "work")
    assert DEPLOY_TEXT in cli("show", ref)
    assert cli("share", "adopt", ref, "--json")["detail"]["adopted"] == ref
    assert cli("share", "sync", "--json")["erased"] == []
    assert cli("share", "revoke", "default", "--vault", "work", "--json")["scopes"] == []
    cli("mount", "work", "--remove")
    assert cli("share", "list", "--json")["mounts"] == []
    assert "reverie hub init" in cli("hub", "sync", code=1)


def test_vault_without_sharing_imports_no_hub_dependency():
    script = """
import sys, reverie
with reverie.open() as vault:
    memory = vault.remember("Deploys go out from main").memory
    assert vault.recall("deploys", mode="fast") and vault.get(memory.id) and vault.sync_if_joined() is None
    vault.context("how do deploys go out?")
    assert "cryptography" not in sys.modules  # forget loads it, to sign the receipt
    vault.forget(memory.id)
forbidden = ("psycopg", "pydantic", "reverie.sharing.mounts", "reverie.sharing.hub.")
print([name for name in sys.modules if name.startswith(forbidden)])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
