import json
import stat
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

import reverie
from benchmarks.common import add_memories
from reverie import Actor, InvalidInput, Message, NotAllowed, NotFound
from reverie.sharing import mounts
from reverie.sharing.hub import pull, push, sync
from reverie.sharing.hub.client import HubClient
from reverie.sharing.hub.membership import decode_invitation
from reverie.sharing.types import HubError, HubUnreachable, Synced
from reverie.storage import ledger, memories
from tests.support.sharing import (
    DEPLOY_TEXT,
    find_files_containing,
    find_vaults_containing,
    get_login,
    patch_clock,
    recall_texts,
)


def test_cli_publish_and_join_replicates_memory_to_second_home(cli, dsn, home, monkeypatch):
    cli("hub", "init", dsn)
    invitation = cli("hub", "invite", "server", "--scope", "shop").splitlines()[0]
    assert json.loads(invitation)["invitation"].startswith("reverie-invitation-")
    memory = cli("remember", DEPLOY_TEXT, "--scope", "shop", "--json")["memory"]
    assert cli("hub", "publish", "shop", "--json")["memories"] == 1
    assert cli("hub", "sync", "--json")["published"] == 1

    monkeypatch.setenv("REVERIE_HOME", str(home / "other"))
    cli("hub", "join", invitation)
    assert cli("hub", "sync", "--json")["pulled"] == 0
    recalled = cli("recall", "release branch", "--scope", "shop", "--mode", "fast")
    assert DEPLOY_TEXT in recalled
    assert f"{memory['id']}@steward" in recalled
    status = cli("hub", "status", "--json")
    assert status["name"] == "server"
    [shared_scope] = status["scopes"]
    assert shared_scope["scope"] == "shop"
    assert shared_scope["memories"] == {"steward": 1}
    assert shared_scope["published"] is False
    assert "shop" in cli("hub", "status")
    assert cli("trace", "--recompute", f"{memory['id']}@steward", "--json")["conclusion"] == "stands"
    assert DEPLOY_TEXT in cli("trace", "--recompute", f"{memory['id']}@steward")


def test_publish_sends_only_confirmed_memories_of_published_scopes(team):
    ana = team.add_member("ana", "shop", "blog")
    ana.hub_publish("blog", stop=True)
    ana.ingest([Message("1", "s", datetime.now(UTC), "user", f"Mind the zebra. {DEPLOY_TEXT}", scope="shop")])
    ana.remember(DEPLOY_TEXT, scope="shop", quote="Mind the zebra")
    ana.remember("The blog is about zebras", scope="blog")
    ana.remember("My zebra is called Otto")
    ana.acting_as(Actor("agent", "codex", "shop")).remember("The mascot may be a zebra", scope="shop")

    assert ana.hub_sync().published == 1
    payloads = [payload for (payload,) in team.execute_sql("SELECT payload FROM reverie.records WHERE writer = 'ana'")]
    assert len(payloads) == 1
    assert DEPLOY_TEXT in payloads[0]
    assert "zebra" not in payloads[0]


def test_pulled_memory_is_unconfirmed_and_not_injected_until_adopted(team):
    ana, text = team.add_member("ana"), "Always run the linter before a commit, 提交前先检查 🎉"
    rule = team.lead.remember(text, "rule", scope="shop").memory
    team.sync_vaults()

    [hit] = ana.recall("linter", scope="shop", mode="fast")
    assert hit.id == f"{rule.id}@lead"
    assert hit.mount == "lead"
    assert hit.text == text
    assert hit.record.origin == "shared"
    assert hit.record.confirmed is False
    assert ana.get(hit.id).text == text
    assert ana.recall("linter", scope="blog", mode="fast") == []
    assert ana.acting_as(Actor("agent", "codex", "blog")).get(hit.id) is None
    assert "linter" not in ana.context(scope="shop").text + ana.context("run the linter", scope="shop").text

    copy = ana.adopt(hit.id)
    assert "linter" in ana.context(scope="shop").text
    assert [hit.id for hit in ana.recall("linter", scope="shop", mode="fast")] == [copy.id]
    assert ana.adopt(hit.id).id == copy.id
    assert ana.hub_sync().published == 0


def test_sync_replicates_changes_and_is_idempotent(team):
    ana, lead = team.add_member("ana"), team.lead
    edited = lead.remember("The warehouse is in Quillmarsh", scope="shop").memory
    retired = lead.remember("Invoices are printed on Fridays", scope="shop").memory
    lead.remember("Port 7001", scope="shop", key="port", observed_at=datetime(2025, 1, 1, tzinfo=UTC))
    team.sync_vaults()
    lead.edit(edited.id, "The warehouse is in Oslo")
    lead.retire(retired.id)
    lead.remember("Port 7002", scope="shop", key="port", observed_at=datetime(2026, 1, 1, tzinfo=UTC))
    team.sync_vaults(lead, ana)

    assert recall_texts(ana, "warehouse") == ["The warehouse is in Oslo"]
    assert recall_texts(ana, "invoices") == []
    assert recall_texts(ana, "port") == ["Port 7002"]
    assert recall_texts(ana, "port", as_of=datetime(2025, 6, 1, tzinfo=UTC)) == ["Port 7001"]
    assert "ana" not in find_vaults_containing("quillmarsh")

    def get_write_positions():
        return (
            team.execute_sql("SELECT count(*) FROM reverie.batches"),
            ledger.get_head_seq(ana.store),
            ledger.get_head_seq(lead.store),
        )

    initial_positions = get_write_positions()
    assert lead.hub_sync() == Synced()
    assert ana.hub_sync() == Synced()
    assert get_write_positions() == initial_positions

    lead.hub_publish("shop", stop=True)
    team.sync_vaults(lead, ana)
    assert recall_texts(ana, "warehouse") == []


def test_sync_without_changes_does_constant_work(team, monkeypatch):
    import apsw
    import psycopg

    ana, execute, operation_counts = team.add_member("ana"), psycopg.Connection.execute, Counter()

    def count_rows(*arguments):
        cursor = execute(*arguments)
        operation_counts["hub rows"] += max(cursor.rowcount, 0)
        return cursor

    def count_steps(db):
        db.set_progress_handler(lambda: bool(operation_counts.update(["SQLite steps"])), 1)

    def measure_idle_sync(memory_count):
        add_memories(team.lead, memory_count, scope="shop")
        team.sync_vaults()
        operation_counts.clear()
        with monkeypatch.context() as patched:
            patched.setattr(psycopg.Connection, "execute", count_rows)
            patched.setattr(apsw, "connection_hooks", [count_steps])
            for vault in team.lead, ana:
                with reverie.open(vault.path) as reopened_vault:
                    reopened_vault.hub_sync()
        return dict(operation_counts)

    small_hub_counts = measure_idle_sync(5)
    assert len(small_hub_counts) == 2
    assert measure_idle_sync(500) == pytest.approx(small_hub_counts, rel=0.02)


def test_pull_from_writer_with_fast_clock_is_valid_immediately(team):
    ana, tomorrow = team.add_member("ana"), datetime.now(UTC) + timedelta(days=1)
    for port in 7001, 7002:
        with patch_clock(tomorrow + timedelta(seconds=port)):
            memory = ana.remember(f"Port {port}", scope="shop", key="port").memory
        team.sync_vaults(ana, team.lead)
        assert recall_texts(team.lead, "port") == [f"Port {port}"]
    assert team.lead.recompute(f"{memory.id}@ana").same
    sale_time = tomorrow + timedelta(days=1)  # also ahead of the writer's clock, which does not step back
    ana.remember("The sale is on", scope="shop", observed_at=sale_time)
    team.sync_vaults(ana, team.lead)
    assert recall_texts(team.lead, "sale") == []
    assert recall_texts(team.lead, "sale", now=sale_time) == ["The sale is on"]


def test_pull_with_out_of_order_commits_misses_no_row(team, monkeypatch):
    ana, ben = team.add_member("ana"), team.add_member("ben")
    ana.remember("Refunds take a week", scope="shop")
    ben.remember("Refunds need a receipt", scope="shop")
    append_batches = HubClient.append_batches

    def append_and_commit_last(client, *arguments):
        monkeypatch.setattr(HubClient, "append_batches", append_batches)
        with client.connection.transaction():
            append_batches(client, *arguments)
            team.sync_vaults(ben, team.lead)
            assert recall_texts(team.lead, "refunds") == ["Refunds need a receipt"]

    monkeypatch.setattr(HubClient, "append_batches", append_and_commit_last)
    team.sync_vaults(ana, team.lead)
    assert len(recall_texts(team.lead, "refunds")) == 2


def test_pull_after_interruption_resumes_at_last_commit(team, monkeypatch):
    ana, fetch_payloads, calls = team.add_member("ana"), HubClient.fetch_payloads, []
    monkeypatch.setattr(push, "ROWS_PER_BATCH", 10)
    monkeypatch.setattr(pull, "ROWS_PER_TRANSACTION", 10)
    add_memories(team.lead, 35, scope="shop")
    team.sync_vaults(team.lead)

    def fail_third_fetch(client, *arguments):
        calls.append(arguments)
        if len(calls) == 3:
            client.connection.close()
        return fetch_payloads(client, *arguments)

    monkeypatch.setattr(HubClient, "fetch_payloads", fail_third_fetch)
    with pytest.raises(HubUnreachable):
        ana.hub_sync()
    assert ana.hub_sync().pulled == 15
    assert ana.hub_status().scopes[0].memories == {"lead": 35}


def test_recall_and_forget_succeed_while_hub_is_down(team, server):
    ana = team.add_member("ana")
    team.lead.remember(DEPLOY_TEXT, scope="shop")
    party = ana.remember("The party is at Quillmarsh", scope="shop").memory
    team.sync_vaults(team.lead, ana)
    server.stop()
    try:
        assert recall_texts(ana, "deploys") == [DEPLOY_TEXT]
        assert ana.forget(party.id).unconfirmed == ["the hub", "lead"]
        assert find_files_containing("quillmarsh") == []
        with pytest.raises(HubUnreachable):
            ana.sync_if_joined()
    finally:
        server.start()
    assert ana.sync_if_joined().withdrawn == 1


def test_forget_propagates_to_readers_and_tracks_confirmations(team):
    lead, ana, ben = team.lead, team.add_member("ana"), team.add_member("ben")
    party = ana.remember("The surprise party is at Quillmarsh", scope="shop").memory
    retained = ana.remember(DEPLOY_TEXT, scope="shop").memory
    team.sync_vaults()
    ref = f"{party.id}@ana"
    copy = lead.adopt(ref)
    derived = ben.remember("Book a taxi to Quillmarsh", scope="shop", anchors=[(ref, "at Quillmarsh")]).memory
    team.sync_vaults()
    assert len(find_vaults_containing("quillmarsh")) == 3
    unreachable_copies = ben.forget(matching="surprise", dry_run=True).out_of_reach
    assert any(line.startswith("1 of other members' memories") for line in unreachable_copies)

    receipt = ana.forget(party.id)
    assert receipt.unconfirmed == ["the hub", "ben", "lead"]
    ana.hub_sync()
    assert copy.id in lead.hub_sync().erased
    ana.hub_sync()
    assert ana.check_receipt(receipt.id).unconfirmed == ["ben"]
    assert derived.id in ben.hub_sync().erased
    team.sync_vaults(ana, lead)

    assert ana.check_receipt(receipt.id).unconfirmed == []
    assert ana.hub_status().unconfirmed == []
    assert find_files_containing("quillmarsh") == []
    assert team.execute_sql("SELECT id FROM reverie.records WHERE payload ILIKE '%quillmarsh%'") == []
    assert ben.get(f"{retained.id}@ana").text == DEPLOY_TEXT
    assert all(vault.verify().ok for vault in team.vaults)


def test_forget_after_withdrawal_erases_adopted_copy(team):
    ana = team.add_member("ana")
    memory = team.lead.remember(DEPLOY_TEXT, scope="shop").memory
    team.sync_vaults()
    copy = ana.adopt(f"{memory.id}@lead")
    team.lead.retire(memory.id)
    team.sync_vaults()
    assert [(item.type, item.targets[0].id) for item in ana.pending()] == [("retire", copy.id)]

    team.lead.forget(memory.id)
    team.sync_vaults()
    assert ana.get(copy.id) is None
    assert ana.pending() == []


def test_confirmation_is_deferred_until_wal_is_truncated(team, monkeypatch):
    ana = team.add_member("ana")
    memory = team.lead.remember(DEPLOY_TEXT, scope="shop").memory
    team.sync_vaults()
    team.lead.forget(memory.id)
    team.sync_vaults(team.lead)
    monkeypatch.setattr(sync, "WAL_TRUNCATE_TIMEOUT_SECONDS", 0)
    mirror = mounts.find_mirror(ana.store)
    with mirror.snapshot():
        assert memories.find_memory(mirror, f"{memory.id}@lead")
        assert ana.hub_sync().rejected[0].reason == sync.PURGE_DELAYED_REASON
        team.sync_vaults(team.lead)
        assert team.lead.hub_status().unconfirmed == ["ana"]
    team.sync_vaults(ana, team.lead)
    assert team.lead.hub_status().unconfirmed == []


def test_trust_adopts_confirmed_memories_of_member(team):
    server, lead = team.add_member("server"), team.lead
    rule = lead.remember("Always run the linter before a commit", "rule", scope="shop").memory
    forgotten = lead.remember(DEPLOY_TEXT, scope="shop").memory
    team.sync_vaults()
    server.hub_trust("lead")
    assert "linter" in server.context(scope="shop").text
    [hit] = server.recall("deploys", scope="shop", mode="fast")
    assert hit.record.confirmed is True
    assert hit.record.origin == "shared"
    assert hit.record.author == "lead"

    server.forget(hit.id)
    lead.edit(rule.id, "Always run the formatter before a commit")
    with lead.store.write(Actor()) as tx:
        tx.update_memory(forgotten.id, confidence=0.9)
    team.sync_vaults()
    assert [memory.text for memory in server.memories("shop")] == ["Always run the formatter before a commit"]
    assert team.execute_sql("SELECT id FROM reverie.records WHERE writer = 'server'") == []

    server.hub_trust("lead", stop=True)
    assert server.memories("shop") == []
    with pytest.raises(NotFound):
        server.hub_trust("nobody")


def test_sync_after_mirror_loss_rebuilds_without_republishing(team):
    ana = team.add_member("ana")
    ana.remember("Refunds take a week", scope="shop")
    party = ana.remember("The party is at Quillmarsh", scope="shop").memory
    team.lead.remember(DEPLOY_TEXT, scope="shop")
    team.sync_vaults()
    for path in (ana.store.sidecar_directory / "hub").glob("mirror.db*"):
        path.unlink()
    assert recall_texts(ana, "deploys") == []
    ana.forget(party.id)

    result = ana.hub_sync()
    assert result.published == 0
    assert result.withdrawn == 1
    assert result.pulled == 1
    assert result.rejected == []
    assert recall_texts(ana, "deploys") == [DEPLOY_TEXT]


def test_sync_after_hub_restore_republishes_lost_batches(team):
    ana, tables = team.add_member("ana"), ("streams", "batches", "records", "confirmations")
    party = ana.remember("The party is at Quillmarsh", scope="shop").memory
    team.sync_vaults()
    team.execute_sql(
        "; ".join(
            f"DROP TABLE IF EXISTS public.{name}; CREATE TABLE public.{name} AS TABLE reverie.{name}" for name in tables
        )
    )
    ana.forget(party.id)
    ana.remember(DEPLOY_TEXT, scope="shop")
    team.sync_vaults()
    team.execute_sql(
        "; ".join(f"TRUNCATE reverie.{name}; INSERT INTO reverie.{name} TABLE public.{name}" for name in tables)
    )

    assert "has lost batches" in team.lead.hub_sync().rejected[0].reason
    assert recall_texts(team.lead, "party") == []
    team.sync_vaults(ana, team.lead)
    new_member = team.add_member("ben")
    assert recall_texts(new_member, "deploys") == [DEPLOY_TEXT]
    assert recall_texts(new_member, "party") == []


def test_revoke_clears_mirror_until_member_is_reinvited(team):
    lead, ana = team.lead, team.add_member("ana")
    party = lead.remember("The party is at Quillmarsh", scope="shop").memory
    lead.remember(DEPLOY_TEXT, scope="shop")
    ana.remember("Refunds take a week", scope="shop")
    team.sync_vaults()
    assert lead.hub_revoke("ana") == ["shop"]
    ana.remember("Returns are free", scope="shop")

    assert ana.hub_sync().revoked
    assert recall_texts(ana, "deploys") == []
    assert lead.forget(party.id).unconfirmed == ["the hub", "ana (revoked)"]
    team.sync_vaults(lead)
    assert recall_texts(lead, "refunds") == ["Refunds take a week"]
    assert recall_texts(lead, "returns") == []

    assert lead.hub_invite("ana", "shop").invitation is None
    team.sync_vaults()
    assert recall_texts(ana, "deploys") == [DEPLOY_TEXT]
    assert recall_texts(lead, "returns") == ["Returns are free"]
    assert lead.hub_status().unconfirmed == []


def test_revoke_with_erase_and_lock_out_erases_rows_and_denies_login(team):
    ana, ben = team.add_member("ana"), team.add_member("ben")
    memory = ana.remember("The party is at Quillmarsh", scope="shop").memory
    team.sync_vaults()
    ben.adopt(f"{memory.id}@ana")
    team.lead.hub_revoke("ana", erase=True, lock_out=True)
    team.sync_vaults(ben)

    assert find_vaults_containing("quillmarsh") == {"ana"}
    assert team.execute_sql("SELECT id FROM reverie.records WHERE writer = 'ana'") == []
    with pytest.raises(HubUnreachable, match="not permitted to log in"):
        ana.hub_sync()


def test_context_rule_both_adopted_and_local_is_served_once(team):
    ana, rule_text = team.add_member("ana"), "Tag every release"
    rule = team.lead.remember(rule_text, "rule", scope="shop").memory
    team.sync_vaults(team.lead, ana)
    ana.adopt(f"{rule.id}@lead")
    ana.remember(rule_text, "rule", scope="shop")
    assert ana.context(scope="shop").text.count(rule_text) == 1


def test_sync_after_lock_out_empties_mirror(team):
    ana = team.add_member("ana")
    team.lead.remember("The party is at Quillmarsh", scope="shop")
    team.sync_vaults(team.lead, ana)
    assert recall_texts(ana, "party")
    team.lead.hub_revoke("ana", lock_out=True)
    with pytest.raises(HubUnreachable):
        ana.hub_sync()
    assert find_vaults_containing("quillmarsh") == {"lead"}


def test_sync_after_hub_restore_keeps_revocation(team):
    ana, ben, tables = team.add_member("ana"), team.add_member("ben"), ("streams", "batches", "records", "grants")
    team.execute_sql(
        "; ".join(
            f"DROP TABLE IF EXISTS public.{name}; CREATE TABLE public.{name} AS TABLE reverie.{name}" for name in tables
        )
    )
    team.lead.hub_revoke("ana")
    team.sync_vaults(ben)
    team.execute_sql(
        "; ".join(f"TRUNCATE reverie.{name}; INSERT INTO reverie.{name} TABLE public.{name}" for name in tables)
    )
    ben.remember("The party is at Quillmarsh", scope="shop")

    for vault in ben, ana, team.lead, ben, ana, team.lead:
        vault.hub_sync()
        assert recall_texts(ana, "party") == []
    assert recall_texts(team.lead, "party") == ["The party is at Quillmarsh"]


def test_leave_withdraws_memories_and_deletes_credentials(team):
    ana = team.add_member("ana")
    ana.remember("Refunds take a week", scope="shop")
    team.lead.remember(DEPLOY_TEXT, scope="shop")
    team.sync_vaults()
    password = get_login(ana)["password"]
    ana.hub_leave()
    team.sync_vaults(team.lead)

    assert recall_texts(team.lead, "refunds") == []
    assert recall_texts(ana, "deploys") == []
    assert find_files_containing(password) == []
    assert ana.sync_if_joined() is None
    with pytest.raises(InvalidInput, match="--force"):
        team.lead.hub_leave()


def test_hub_operations_by_agent_raise_not_allowed(team):
    agent = team.lead.acting_as(Actor("agent", "codex", "shop"))
    for call in (
        lambda: agent.hub_invite("eve", "shop"),
        lambda: agent.hub_publish("shop"),
        lambda: agent.hub_trust("ana"),
        lambda: agent.hub_revoke("ana"),
        lambda: agent.hub_join("x"),
        lambda: agent.adopt("m1@ana"),
        agent.hub_sync,
        agent.hub_status,
        agent.hub_merge,
    ):
        with pytest.raises(NotAllowed):
            call()


def test_passwords_are_absent_from_logs_errors_and_vaults(team, server, caplog, cli):
    caplog.set_level("DEBUG")
    invitation = team.lead.hub_invite("ana", "shop").invitation
    ana = team.make_vault("ana")
    ana.hub_join(invitation)
    passwords = [server.password, decode_invitation(invitation).login["password"]]
    passwords += [get_login(vault)["password"] for vault in (team.lead, ana)]
    output = cli("hub", "status", "--vault", "lead") + str(cli("hub", "status", "--vault", "ana", "--json"))
    output += cli("hub", "join", invitation, code=1)
    for invalid_dsn in (
        f"postgresql://postgres:hunter2@127.0.0.1:{server.port}/postgres",
        f"postgresql://postgres:x@hunter2@127.0.0.1:{server.port}/postgres",
        f"postgresql://postgres:hunter2/x@127.0.0.1:{server.port}/postgres",
        f"postgresql://postgres:hunter2%zz@127.0.0.1:{server.port}/postgres",
        f"host=127.0.0.1 port={server.port} password=x hunter2",
    ):
        with pytest.raises(reverie.ReverieError) as error_info, reverie.open() as vault:
            vault.hub_init(invalid_dsn)
        assert error_info.value.__context__ is None or error_info.value.__suppress_context__
        output += str(error_info.value)

    log = server.log_path.read_text(encoding="utf-8")
    assert "PASSWORD 'SCRAM-SHA-256" in log
    for password in [*passwords, "hunter2"]:
        assert password not in output + caplog.text + log
        assert all(path.endswith("hub/membership.json") for path in find_files_containing(password))
    if sys.platform != "win32":
        assert stat.S_IMODE((ana.store.sidecar_directory / "hub" / "membership.json").stat().st_mode) == 0o600


def test_init_without_superuser_creates_one_hub_per_database(server, dsn, make_vault):
    import psycopg

    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute("CREATE ROLE keeper LOGIN CREATEROLE PASSWORD 'p@ss/word'")
        connection.execute("GRANT CREATE ON DATABASE postgres TO keeper")
    lead, ana = make_vault("lead"), make_vault("ana")
    lead.hub_init(f"postgresql://keeper:p%40ss%2Fword@127.0.0.1:{server.port}/postgres")
    with pytest.raises(InvalidInput, match="already contains a hub"):
        ana.hub_init(dsn)
    ana.hub_join(lead.hub_invite("ana", None).invitation)
    assert lead.hub_revoke("ana", lock_out=True) == [None]


def test_init_without_member_login_rolls_back(server, dsn, vault):
    import psycopg

    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute("REVOKE CONNECT ON DATABASE postgres FROM PUBLIC")
        try:
            with pytest.raises(HubError, match="No hub was created"):
                vault.hub_init(dsn)
        finally:
            connection.execute("GRANT CONNECT ON DATABASE postgres TO PUBLIC")
    assert vault.hub_init(dsn).is_steward


def test_sync_after_vault_restore_publishes_restored_state(team, home):
    ana, lead = team.add_member("ana"), team.lead
    port = lead.remember("The shop listens on port 7001", scope="shop").memory
    party = lead.remember("The party is at Quillmarsh", scope="shop").memory
    lead.backup(home / "backup.db")
    lead.edit(port.id, "The shop listens on port 7002")
    lead.remember(DEPLOY_TEXT, scope="shop")
    team.sync_vaults()
    lead.forget(party.id)
    lead.restore(home / "backup.db")
    team.sync_vaults()
    assert recall_texts(ana, "port") == ["The shop listens on port 7001"]
    assert recall_texts(ana, "deploys") == []
    assert recall_texts(ana, "party") == []


def test_dream_timer_syncs_and_embeds(team, cli, enable_embedder):
    enable_embedder()
    ana = team.add_member("ana")
    team.lead.remember(DEPLOY_TEXT, scope="shop")
    cli("dream", "--if-due", "--vault", "lead")
    cli("dream", "--if-due", "--vault", "ana")
    assert recall_texts(ana, "deploys") == [DEPLOY_TEXT]
    indexed = ana.index()
    assert indexed.embedded == 0
    assert indexed.waiting == 0
    assert [hit.mount for hit in ana.recall("我们从哪个分支部署", scope="shop", floor=False)] == ["lead"]
