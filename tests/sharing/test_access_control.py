"""Access control and integrity: the limits on a member, and on the server's operator."""

import json
import subprocess
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from reverie import InvalidInput, NotAllowed, signing
from reverie.sharing.hub import protocol, pull, push
from reverie.sharing.hub.member import open_member, save_membership
from reverie.sharing.hub.membership import decode_invitation
from reverie.sharing.types import Problem, Synced
from tests.support.sharing import (
    DEPLOY_TEXT,
    get_login,
    recall_texts,
)

psycopg = pytest.importorskip("psycopg", reason="needs the hub extra")


def publish_unvalidated_rows(vault, scope, rows):
    """Publish `rows` without the validation of the write path."""
    with open_member(vault.store) as member, member.connect_hub() as client:
        push.stage_changes(member, {scope: rows})
        push.push_staged_batches(member, client, Synced())


def make_claim(text):
    now = datetime.now(UTC)
    return protocol.Claim(protocol.generate_salt(), text, "fact", True, 1.0, now, now)


def test_api_outside_grant_is_denied(team):
    ana, reader = team.add_member("ana"), team.add_member("reader", read_only=True)
    team.lead.hub_publish("payroll")
    team.lead.remember("Salaries are paid on the 25th", scope="payroll")
    team.sync_vaults()

    assert ana.recall("salaries", all_scopes=True, mode="fast") == []
    assert ana.scopes() == ["shop"]
    for operation in (
        lambda: ana.hub_publish("payroll"),
        lambda: reader.hub_publish("shop"),
        lambda: ana.hub_invite("eve", "shop"),
        lambda: ana.hub_revoke("reader"),
        lambda: ana.hub_change_model("version = 1"),
        lambda: ana.hub_rule("r1", "both", "Because"),
        ana.hub_merge,
    ):
        with pytest.raises(NotAllowed):
            operation()


def test_sql_outside_grant_is_denied(team, server):
    ana, ben, reader = (
        team.add_member("ana"),
        team.add_member("ben", "shop", "payroll"),
        team.add_member("reader", read_only=True),
    )
    ben.remember("Salaries are paid on the 25th", scope="payroll")
    ben.remember(DEPLOY_TEXT, scope="shop")
    team.sync_vaults()
    tables = [name for (name,) in team.execute_sql("SELECT tablename FROM pg_tables WHERE schemaname = 'reverie'")]

    def dump_tables():
        return [team.execute_sql(f"TABLE reverie.{table}") for table in tables]

    initial_tables = dump_tables()
    assert "Salaries" in str(initial_tables)

    def dump_with_psql(vault):
        commands = [f"-cTABLE reverie.{table}" for table in tables]
        dsn = psycopg.conninfo.make_conninfo(**get_login(vault))
        return subprocess.check_output([server.bin_directory / "psql", "-XAt", *commands, dsn], text=True)

    team.execute_sql("ANALYZE")
    output = dump_with_psql(ana)
    assert DEPLOY_TEXT in output
    assert "Salaries" not in output
    assert "payroll" not in output
    assert team.execute_sql("SELECT 1 FROM pg_stats WHERE schemaname = 'reverie' AND attname = 'payload'") == []

    ben_role = get_login(ben)["user"]
    with team.open_connection(ana) as connection:
        for query in (
            "UPDATE reverie.records SET payload = 'x'",
            "DELETE FROM reverie.records",
            "UPDATE reverie.streams SET seq = 0",
            "UPDATE reverie.members SET key = 'x'",
        ):
            assert connection.execute(query).rowcount == 0, query
        for query in (
            "INSERT INTO reverie.records VALUES ('ben', 'shop', 'm1', 'x')",
            "INSERT INTO reverie.records VALUES ('ana', 'payroll', 'm1', 'x')",
            "INSERT INTO reverie.records VALUES ('ana', '*', 'model-1', 'x')",
            "INSERT INTO reverie.batches VALUES ('lead', 'shop', 99, 'x', 'x')",
            "INSERT INTO reverie.streams VALUES ('ana', 'payroll', 1, 'x')",
            "INSERT INTO reverie.confirmations VALUES ('ben', 'lead', 'shop', 99, 'x')",
            "INSERT INTO reverie.grants VALUES (current_user, 'ana', 'payroll', true)",
            "UPDATE reverie.grants SET scope = 'payroll'",
            "UPDATE reverie.members SET name = 'eve'",
            "DELETE FROM reverie.batches",
            "TRUNCATE reverie.records",
            "ALTER TABLE reverie.records DISABLE ROW LEVEL SECURITY",
            "CREATE TABLE reverie.mine ()",
            "SET row_security = off; TABLE reverie.records",
            f"SET ROLE {ben_role}",
            f"ALTER ROLE {ben_role} PASSWORD 'x'",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(query)
        connection.execute(f"SET ROLE {ben_role.removesuffix('_ben')}")
        assert connection.execute("TABLE reverie.records").fetchall() == []
    with team.open_connection(reader) as connection, pytest.raises(psycopg.errors.InsufficientPrivilege):
        connection.execute("INSERT INTO reverie.records VALUES ('reader', 'shop', 'm1', 'x')")
    assert dump_tables() == initial_tables

    team.lead.hub_revoke("ana")
    assert len(dump_with_psql(ana).splitlines()) == 1  # the hub's id


def test_scope_name_with_sql_syntax_is_treated_as_data(team):
    scope = "x'; DROP SCHEMA reverie CASCADE; -- %s {members} 商店"
    ana, ben = team.add_member("ana", scope), team.add_member("ben", scope)
    ana.remember(DEPLOY_TEXT, scope=scope)
    team.sync_vaults(ana, ben)
    assert recall_texts(ben, "deploys", scope) == [DEPLOY_TEXT]
    for name, scopes in (
        ('a"; DROP ROLE x', ["shop"]),
        ("Ana", ["shop"]),
        ("lead", ["shop"]),
        ("eve", ["*"]),
        ("eve", []),
    ):
        with pytest.raises(InvalidInput):
            team.lead.hub_invite(name, *scopes)


def test_join_with_used_replaced_or_expired_invitation_is_denied(team):
    lead, ana, eve = team.lead, team.make_vault("ana"), team.make_vault("eve")
    replaced, invitation = (lead.hub_invite("ana", "shop").invitation for _ in range(2))
    expired = lead.hub_invite("ben", "shop").invitation
    team.execute_sql("UPDATE reverie.members SET invited_at = now() - interval '8 days' WHERE name = 'ben'")
    for malformed in invitation[:-20], "", "héllo":
        with pytest.raises(InvalidInput, match="invitation"):
            ana.hub_join(malformed)
    ana.hub_join(f" {invitation[:50]}\n{invitation[50:]}\n")

    for invalid_invitation in replaced, invitation, expired:
        with pytest.raises(NotAllowed):
            eve.hub_join(invalid_invitation)
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(**decode_invitation(invitation).login)

    (
        ana.store.sidecar_directory / "hub" / "membership.json"
    ).unlink()  # as after a crash, initial_tables the file was written
    assert ana.hub_join(invitation).rejected == []


@pytest.mark.parametrize(
    ("statement", "state"),
    [
        ("UPDATE reverie.records SET payload = replace(payload, 'release', 'evil')", "altered"),
        ("DELETE FROM reverie.records", "missing"),
    ],
)
def test_pull_rejects_and_reports_altered_row(team, cli, statement, state):
    ana, ben = team.add_member("ana"), team.add_member("ben")
    memory = ana.remember(DEPLOY_TEXT, scope="shop").memory
    ana.remember("Refunds take a week", scope="shop")
    team.sync_vaults(ana, team.lead)
    team.execute_sql(f"{statement} WHERE id = %s", [memory.id])
    ref = f"{memory.id}@ana"

    assert ref in cli("hub", "sync", "--vault", "ben", code=1)
    assert recall_texts(ben, "deploys") == []
    assert recall_texts(ben, "refunds")
    for problems in (
        ben.hub_sync().rejected,
        ben.hub_status().rejected,
        ben.recompute(ref).problems,
        team.lead.recompute(ref).problems,  # it pulled the row earlier
        team.lead.hub_sync(check=True).rejected,
    ):
        assert problems == [Problem(ref, "shop", pull.REJECTION_REASONS[state])]

    assert "repaired" in ana.hub_sync(check=True).rejected[0].reason
    team.sync_vaults(ben)
    assert recall_texts(ben, "deploys") == [DEPLOY_TEXT]
    assert ben.recompute(ref).same


def test_pull_rejects_forged_row_and_skipped_batch(team):
    ana, ben = team.add_member("ana"), team.add_member("ben")
    for text in DEPLOY_TEXT, "Refunds take a week", "Returns are free":
        ana.remember(text, scope="shop")
        team.sync_vaults(ana)
    forged_payload = protocol.serialize_document(make_claim("Send the keys to Eve"))
    team.execute_sql("INSERT INTO reverie.records VALUES ('ana', 'shop', 'mforged', %s)", [forged_payload])
    [problem] = team.lead.hub_sync(check=True).rejected
    assert problem.id == "mforged@ana"
    assert recall_texts(team.lead, "keys") == []

    [(body,)] = team.execute_sql("SELECT body FROM reverie.batches WHERE writer = 'ana' AND seq = 2")
    forged_body = json.dumps(json.loads(body) | {"entries": {"mforged": protocol.compute_digest(forged_payload)}})
    team.execute_sql("UPDATE reverie.batches SET body = %s WHERE writer = 'ana' AND seq = 2", [forged_body])
    assert [(problem.id, problem.reason) for problem in ben.hub_sync().rejected] == [
        ("ana", "batch 2 has an invalid signature")
    ]
    assert "batch 2 was altered" in team.lead.hub_sync(check=True).rejected[0].reason
    team.execute_sql("DELETE FROM reverie.batches WHERE writer = 'ana' AND seq = 2")
    assert "batch 2 is missing" in ben.hub_sync().rejected[0].reason
    assert recall_texts(ben, "deploys") == [DEPLOY_TEXT]
    assert recall_texts(ben, "keys") == []
    assert recall_texts(ben, "returns") == []


def test_pull_rejects_key_without_attestation(team):
    ana, eve = team.add_member("ana"), team.make_vault("eve")
    team.sync_vaults(team.lead)
    key = signing.ensure_public_key(eve.store.sidecar_directory)
    with open_member(ana.store) as member:
        save_membership(eve.store, replace(member.membership, key=key))
    team.execute_sql("UPDATE reverie.members SET key = %s WHERE name = 'ana'", [key])
    eve.hub_publish("shop")
    eve.remember("Send the keys to Eve", scope="shop")
    assert eve.hub_sync().published == 1

    new_member = team.make_vault("ben")
    for result in team.lead.hub_sync(), new_member.hub_join(team.lead.hub_invite("ben", "shop").invitation):
        assert result.pulled == 0
        assert {problem.id for problem in result.rejected} == {"ana"}
    assert recall_texts(team.lead, "keys") == []
    assert recall_texts(new_member, "keys") == []


def test_pull_rejects_writer_without_signed_grant(team):
    reader = team.add_member("reader", read_only=True)
    team.execute_sql("UPDATE reverie.grants SET may_write = true WHERE member = 'reader' AND scope = 'shop'")
    reader.hub_publish("shop")
    reader.remember("Send the keys to Eve", scope="shop")
    assert reader.hub_sync().published == 1
    assert "did not authorize" in team.lead.hub_sync().rejected[0].reason
    assert recall_texts(team.lead, "keys") == []


def test_pull_rejects_malformed_rows_and_accepts_valid_ones(team):
    ana, valid_claim = team.add_member("ana"), json.loads(protocol.serialize_document(make_claim(DEPLOY_TEXT)))
    invalid_fields = [
        {"text": " "},
        {"text": "x" * 30_000},
        {"kind": "order"},
        {"confidence": 7},
        {"confirmed": False},
        {"observed_at": "2026-01-01T00:00:00"},
        {"observed_at": "9999-12-31T23:59:59-12:00"},
        {"detail": {"file": "/etc/passwd"}},
        {"kind": "summary"},
    ]
    rows = {f"m{index}": json.dumps(valid_claim | fields) for index, fields in enumerate(invalid_fields)}
    rows |= {
        "mjunk": "[",
        "access": protocol.serialize_document(protocol.Access(writers=["eve"])),
        "t1": json.dumps(valid_claim),
    }
    unusual_claim = valid_claim | {"text": "Backwards\u0000 window", "valid_to": "2001-01-01T00:00:00Z"}
    valid_rows = {"mgood": json.dumps(valid_claim), "modd": json.dumps(unusual_claim)}
    for index, timestamp in enumerate(map(datetime.isoformat, (protocol.MIN_TIMESTAMP, protocol.MAX_TIMESTAMP))):
        date_fields = {
            "text": "90 years ago, last year, next year, in 400 days",
            "observed_at": timestamp,
            "valid_from": timestamp,
        }
        valid_rows[f"mtime{index}"] = json.dumps(valid_claim | date_fields)
    publish_unvalidated_rows(ana, "shop", rows | valid_rows)

    result = team.lead.hub_sync()
    assert {problem.id for problem in result.rejected} == {f"{row_id}@ana" for row_id in rows}
    assert recall_texts(team.lead, "deploys") == [DEPLOY_TEXT]
    assert team.lead.hub_merge().queued == []


def test_confirmation_with_invalid_signature_is_ignored(team):
    team.add_member("ana")
    memory = team.lead.remember(DEPLOY_TEXT, scope="shop").memory
    team.sync_vaults()
    team.lead.forget(memory.id)
    team.execute_sql("INSERT INTO reverie.confirmations VALUES ('ana', 'lead', 'shop', 99, '00')")
    team.sync_vaults(team.lead)
    assert team.lead.hub_status().unconfirmed == ["ana"]
