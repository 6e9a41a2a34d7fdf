from datetime import UTC, datetime
from pathlib import Path

import pytest

from reverie import InvalidInput, NotFound
from reverie.sharing.hub import projection, protocol, push
from reverie.sharing.hub.member import open_member
from reverie.sharing.hub.ontology import parse_ontology
from reverie.sharing.hub.propagation import Overruling, parse_overruling
from tests.support.sharing import (
    find_files_containing,
    find_vaults_containing,
)

MODEL_V1 = Path(__file__).with_name("model.toml").read_text(encoding="utf-8")
MODEL_V2 = MODEL_V1.replace("version = 1", "version = 2")
RENAMED_MODEL_V2 = MODEL_V2.replace("relations.owner", "relations.lead").replace(
    'relation = "owner"', 'relation = "lead"'
)


def make_timestamp(day_number):
    return datetime(2026, 1, day_number, tzinfo=UTC)


@pytest.fixture
def members(team):
    ana, ben = team.add_member("ana"), team.add_member("ben")
    team.lead.hub_change_model(MODEL_V1)
    team.sync_vaults(ana, ben)
    return team.lead, ana, ben


def remember_fact(vault, *fact, day_number=1):
    """Return the fact's ref."""
    return (
        f"{vault.state_fact(*fact, scope='shop', observed_at=make_timestamp(day_number)).memory.id}@{vault.path.stem}"
    )


def get_disputed_by_text(vault, query):
    return {hit.text: hit.record.disputed for hit in vault.recall(query, scope="shop", mode="fast")}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "", "version: missing"),
        ("version = 1", 'version = "1"', "version: Input should be a valid integer"),
        ("single = true", "singel = true", "relations.owner.single: missing"),
        ("single = false", 'single = "no"', "relations.depends_on.single"),
        ("[types]", "colour = 1\n[types]", "colour: unknown key"),
        ('object = "person"', 'object = "people"', "relations.owner.object is 'people'"),
        ('relation = "owner"', 'relation = "boss"', "precedence.1.relation is 'boss'"),
        ('"newer"', '"latest"', 'precedence.2.prefer must be "newer"'),
        ('"temporal_update"', '"update"', "precedence.2.conflict"),
        ("by {value}", "by {value.__class__}", "relations.owner.wording"),
        ("[types]", "[types", "line 3"),
    ],
)
def test_parse_ontology_with_invalid_value_names_its_key(old, new, message):
    with pytest.raises(InvalidInput, match=message):
        parse_ontology(MODEL_V1.replace(old, new, 1))


def test_merge_resolves_by_precedence_and_queues_remainder(team, members):
    lead, ana, ben = members
    winner, loser = (
        remember_fact(ana, "checkout", "owner", "Mia"),
        remember_fact(ben, "Checkout", "owner", "Noor", day_number=2),
    )
    remember_fact(ana, "search", "port", "7001")
    remember_fact(ben, "search", "port", "7002")
    remember_fact(ana, "billing", "port", "80")
    remember_fact(ben, "billing", "port", "80.0")
    remember_fact(ana, "cart", "depends_on", "redis")
    remember_fact(ana, "cart", "depends_on", "kafka")
    remember_fact(ben, "cart", "depends_on", "postgres")
    team.sync_vaults(ana, ben)

    merged = lead.hub_merge()
    assert [(ruling.keep, ruling.by, ruling.grounds) for ruling in merged.settled] == [
        (winner, "precedence", "Rule 1 of model version 1 prefers ana to ben.")
    ]
    assert len(merged.queued) == 1
    second_merge = lead.hub_merge()
    assert second_merge.settled == []
    assert second_merge.queued == []
    team.sync_vaults(ana, ben)

    for vault in members:
        assert get_disputed_by_text(vault, "search") == {
            "The port of search is 7001": True,
            "The port of search is 7002": True,
        }
        assert list(get_disputed_by_text(vault, "cart").values()) == [False] * 3
        assert vault.hub_conflicts() == merged.queued
        assert vault.hub_conflicts(settled=True) == merged.settled
        recomputed = vault.recompute(loser)
        assert recomputed.same is True
        assert recomputed.conclusion == "overruled"
        assert recomputed.hub_checked is True
        assert vault.recompute(winner).conclusion == "stands"
    assert get_disputed_by_text(lead, "checkout") == {"checkout is owned by Mia": False}
    assert get_disputed_by_text(ana, "checkout") == {"checkout is owned by Mia": False}

    # The hub does not write to the loser's vault.
    assert get_disputed_by_text(ben, "checkout") == {
        "checkout is owned by Mia": False,
        "Checkout is owned by Noor": True,
    }
    [request] = ben.pending()
    assert request.type == "retire"
    assert merged.settled[0].id in request.reason
    ben.reject(request.id)
    team.sync_vaults(ben)
    assert ben.pending() == []


def test_ruling_replicates_and_expires_when_side_is_erased(team, members, cli):
    lead, ana, ben = members
    first, second = remember_fact(ana, "search", "port", "7001"), remember_fact(ben, "search", "port", "7002")
    team.sync_vaults(ana, ben)
    merged = cli("hub", "merge", "--vault", "lead", "--json")
    assert merged["settled"] == []
    assert len(merged["queued"]) == 1
    [conflict] = lead.hub_conflicts()
    for keep, grounds in ("eve", "Because"), ("ben", " "):
        with pytest.raises(InvalidInput):
            lead.hub_rule(conflict.id, keep, grounds)
    cli("hub", "rule", conflict.id, "--keep", "ben", "--grounds", "Quillmarsh checked 7002", "--vault", "lead")
    team.sync_vaults(ana, ben)

    assert get_disputed_by_text(ben, "search") == {"The port of search is 7002": False}
    assert "Quillmarsh checked 7002" in cli("hub", "conflicts", "--settled", "--vault", "ana")
    assert "Quillmarsh checked 7002" in " ".join(ben.recompute(first).steps)
    assert len(ana.pending()) == 1

    lead.hub_rule(conflict.id, "both", "Quillmarsh says that it listens on two")
    team.sync_vaults(lead, ana)
    assert list(get_disputed_by_text(ana, "search").values()) == [False, False]
    assert ana.pending() == []

    lead.hub_rule(conflict.id, second, "Quillmarsh looked again")
    team.sync_vaults(lead)
    ben.forget(second.partition("@")[0])
    team.sync_vaults(ben, ana)
    assert get_disputed_by_text(ana, "search") == {"The port of search is 7001": False}
    assert find_vaults_containing("quillmarsh") == {"lead"}
    assert ana.recompute(first).same
    assert ana.hub_sync(check=True).rejected == []
    team.sync_vaults(lead)
    assert find_files_containing("quillmarsh") == []
    assert team.execute_sql("SELECT 1 FROM reverie.records WHERE payload LIKE '%Quill%'") == []
    with pytest.raises(NotFound):
        lead.hub_rule(conflict.id, "both", "Too late")


def test_merge_classifies_free_text_like_local_writes(team, members):
    lead, ana, ben = members
    for vault, text, day_number in (
        (ana, "The office is in Chengdu", 1),
        (ben, "The office moved to Hangzhou", 2),
        (ana, "Staging uses Postgres 16", 1),
        (ben, "Production uses Postgres 15", 2),
        (lead, "Ana was born in 1990", 1),
        (ben, "Ana was born in 1992", 2),
    ):
        vault.remember(text, scope="shop", observed_at=make_timestamp(day_number))
    team.sync_vaults(ana, ben)

    merged = lead.hub_merge()
    assert [(ruling.conflict, ruling.keep) for ruling in merged.settled] == [
        ("temporal_update", merged.settled[0].sides[1].ref)
    ]
    assert [conflict.conflict for conflict in merged.queued] == ["contradiction"]
    assert get_disputed_by_text(lead, "office") == {"The office moved to Hangzhou": False}
    assert list(get_disputed_by_text(lead, "postgres").values()) == [False, False]
    assert list(get_disputed_by_text(lead, "born").values()) == [True, True]


def test_merge_with_embedder_finds_cross_language_conflict(team, enable_embedder):
    ana = team.add_member("ana")
    texts = ["Our company was founded in 2012", "我们公司成立于2015年"]
    team.lead.remember(texts[0], scope="shop")
    ana.remember(texts[1], scope="shop")
    team.sync_vaults(ana)
    assert team.lead.hub_merge().queued == []
    enable_embedder()
    team.lead.hub_merge()
    assert [[side.text for side in conflict.sides] for conflict in team.lead.hub_conflicts()] == [texts]


def test_ruling_that_creates_cycle_is_rejected(team, members):
    lead = members[0]
    for port, vault in enumerate(members):
        remember_fact(vault, "search", "port", str(port))
    team.sync_vaults()
    conflict_ids = {
        frozenset(side.writer for side in conflict.sides): conflict.id for conflict in lead.hub_merge().queued
    }
    lead.hub_rule(conflict_ids[frozenset({"ana", "ben"})], "ana", "Checked")
    assert len(lead.hub_conflicts()) == 1  # ben's side is overruled, so its conflict with lead's needs no ruling
    lead.hub_rule(conflict_ids[frozenset({"ben", "lead"})], "ben", "Checked")
    with pytest.raises(InvalidInput, match="cycle"):
        lead.hub_rule(conflict_ids[frozenset({"ana", "lead"})], "lead", "Checked")


def test_model_update_is_previewed_and_translates_old_facts(team, members, cli, home):
    lead, ana, ben = members
    old = remember_fact(ben, "checkout", "owner", "Noor")
    remember_fact(ana, "cart", "depends_on", "redis")
    remember_fact(ben, "cart", "depends_on", "kafka")
    team.sync_vaults(ana, ben)

    for model, message in (
        (MODEL_V1.replace("ben", "lead"), "set version = 2"),
        (MODEL_V2.replace('"ben"', '"bne"'), "'bne'"),
        (RENAMED_MODEL_V2 + '[renames]\nrelations = {boss = "lead"}', "not in version 1"),
        (RENAMED_MODEL_V2, f"such as {old}"),
    ):
        with pytest.raises(InvalidInput, match=message):
            lead.hub_change_model(model)
    assert [side.ref for side in lead.hub_change_model(RENAMED_MODEL_V2, dry_run=True).orphaned] == [old]
    assert lead.hub_change_model(MODEL_V2.replace("false", "true"), dry_run=True).contested == ["cart depends_on"]
    assert lead.hub_model() == MODEL_V1

    model_path = home / "model.toml"
    renames = '[renames]\nrelations = {owner = "lead"}\ntypes = {person = "human"}'
    model_path.write_text((RENAMED_MODEL_V2.replace("person", "human") + renames), encoding="utf-8-sig", newline="\r\n")
    assert "--yes" in cli("hub", "model", model_path, "--vault", "lead", code=1)
    assert "owner → lead: 1 fact" in cli("hub", "model", model_path, "--yes", "--vault", "lead")
    team.sync_vaults(ana)
    assert ana.hub_model(1) == MODEL_V1
    assert "version = 2" in cli("hub", "model", "--vault", "ana")
    assert "lead, port" in cli("hub", "fact", "checkout", "owner", "Mia", "--vault", "ana", code=1)
    assert "must be a number" in cli("hub", "fact", "checkout", "port", "high", "--vault", "ana", code=1)
    new = remember_fact(ana, "checkout", "lead", "Mia")
    team.sync_vaults(ana)

    assert [lead.get(old).detail["fact"][name] for name in ("relation", "model")] == ["owner", 1]
    assert [(ruling.keep, ruling.model) for ruling in lead.hub_merge().settled] == [(new, 2)]
    team.sync_vaults(ben)
    assert ben.recompute(old).same
    assert ben.state_fact("checkout", "lead", "Mia", scope="shop").outcome == "superseded"


def test_model_update_resolves_or_drops_pending_conflicts(team, members):
    lead, ana, ben = members
    remember_fact(ana, "search", "port", "7001")
    remember_fact(ben, "search", "port", "7002")
    team.sync_vaults(ana, ben)
    assert len(lead.hub_merge().queued) == 1
    lead.hub_change_model(MODEL_V2.replace('"number"\nsingle = true', '"number"\nsingle = false'))
    lead.hub_merge()
    assert list(get_disputed_by_text(lead, "search").values()) == [False, False]
    lead.hub_change_model(MODEL_V1.replace("version = 1", "version = 3") + '[[precedence]]\nprefer = ["ben"]')
    assert len(lead.hub_merge().settled) == 1
    assert get_disputed_by_text(lead, "search") == {"The port of search is 7002": False}


def test_recompute_detects_false_ruling_and_altered_mirror(team, members):
    lead, ana, ben = members
    winner, loser = remember_fact(ana, "checkout", "owner", "Mia"), remember_fact(ben, "checkout", "owner", "Noor")
    undisputed = remember_fact(ana, "search", "port", "7001")
    team.sync_vaults(ana, ben)
    lead.hub_merge()
    team.sync_vaults(ben)

    with open_member(ben.store) as member:
        member.mirror.fetch_rows("UPDATE records SET text = 'The port of search is 666' WHERE id = ?", [undisputed])
        assert "differs" in ben.recompute(undisputed).problems[0].reason
        member.mirror.fetch_rows("UPDATE hub_rows SET payload = replace(payload, '7001', '666')")
        assert "writer's last signature" in ben.recompute(undisputed).problems[0].reason
        member.mirror.fetch_rows("DELETE FROM hub_rows WHERE type = 'ruling'; DELETE FROM hub_marks")
        assert "missing from the mirror" in ben.recompute(loser).problems[0].reason

    with open_member(lead.store) as member:
        [case] = projection.list_active_cases(member.mirror)
        case.ruling.keep = loser
        push.stage_changes(member, {"shop": {case.id: protocol.serialize_document(case.ruling)}})
    team.sync_vaults(lead, ana)
    recomputed = ana.recompute(winner)
    assert not recomputed.same
    assert f"does not keep {loser}" in recomputed.problems[0].reason


def test_parse_overruling_reads_format_1_reason():
    reason = "Overruled on the hub by ruling r0123456789ab; `reverie trace --recompute m1@ana` shows the grounds."
    assert parse_overruling("m1", reason) == Overruling("m1", "r0123456789ab")
    assert parse_overruling("m1", "Adopted from m2@ben, where it was reworded.") is None


def test_manual_model_example_is_accepted_as_first_version(team):
    for name in "ana", "ben":
        team.add_member(name)
    page = (Path(__file__).parents[2] / "docs" / "sharing.md").read_text(encoding="utf-8")
    team.lead.hub_change_model(page.partition("```toml\n")[2].partition("```")[0])
    assert team.lead.state_fact("checkout", "lead", "Ana", scope="shop").memory.text == "checkout is led by Ana"
