import pytest

from reverie.errors import InvalidInput, NotAllowed, NotFound


@pytest.fixture
def marta(vault, month_start):
    texts = ["Marta lives in Porto", "Marta keeps bees", "Marta plays the oboe"]
    return [vault.remember(text, observed_at=month_start(index + 1)).memory for index, text in enumerate(texts)]


def test_observation_memories_change_is_recomputed(vault, marta, month_start):
    observation = vault.entity("marta").observation
    assert observation.network == "observation"
    assert observation.confirmed is False
    assert {anchor.record for anchor in observation.anchors} == {memory.id for memory in marta}
    vault.remember("Marta lives in Oslo", observed_at=month_start(6))
    entity = vault.entity("Marta")
    assert "Oslo" in entity.observation.text
    assert "Porto" not in entity.observation.text
    assert [memory.status for memory in entity.timeline] == ["superseded", "active", "active", "active"]
    vault.forget(marta[1].id)
    assert vault.entity("Marta").observation is None


def test_observation_inferred_opinion_is_labelled(vault, agent, marta):
    agent.remember("Marta writes lovely letters", kind="opinion")
    assert "Views: Marta writes lovely letters (inferred)" in vault.entity("Marta").observation.text


def test_entity_unreadable_scope_is_excluded(vault, agent, marta):
    vault.remember("Marta edits the blog", scope="blog")
    assert len(vault.entity("Marta", "blog").timeline) == 4
    assert "blog" not in str(agent.entity("Marta", "blog", all_scopes=True))


@pytest.mark.parametrize(("text", "name"), [("the ledger job is slow", "ledger job"), ("阿宝喜欢吃鱼", "阿宝")])
def test_entity_uncapitalized_name_is_found(vault, text, name):
    vault.remember(text)
    assert [memory.text for memory in vault.entity(name).timeline] == [text]


def test_alias_merge_moves_aliases_until_undone(vault, agent, marta):
    vault.remember("Tita bakes on Sundays")
    vault.alias("Titinha", "Tita")
    decision = vault.alias("Tita", "Marta")
    entity = vault.entity("Titinha")
    assert entity.name == "Marta"
    assert entity.aliases == ["Tita", "Titinha"]
    assert len(entity.timeline) == 4
    assert vault.entities()[0].name == "Marta"
    assert vault.entities()[0].memories == 4
    with pytest.raises(InvalidInput, match="already"):
        vault.alias("Marta", "Titinha")
    with pytest.raises(NotAllowed):
        agent.alias("Porto", "Marta")
    vault.undo(decision)
    assert vault.entity("Titinha").name == "Tita"
    assert len(vault.entity("Marta").timeline) == 3


def test_entity_unknown_or_empty_name_raises(vault):
    with pytest.raises(NotFound):
        vault.entity("Nobody")
    with pytest.raises(InvalidInput):
        vault.entity("?!")


def test_entity_command_lists_shows_adds_alias(cli, marta):
    assert "Marta  3 memories" in cli("entity")
    assert "reverie undo" in cli("entity", "Marta", "--alias", "Tita")
    output = cli("entity", "Tita")
    assert "also Tita" in output
    assert "Facts: Marta lives in Porto" in output
    assert "2025-02-01 to now" in output
    assert cli("entity", "Marta", "--json")["observation"]["kind"] == "summary"


def test_entity_limit_reports_truncation(vault, marta):
    vault.remember("Marta sails")
    assert "3 of the latest 3 memories" in vault.entity("Marta", limit=3).observation.text
    assert [(item.name, item.memories) for item in vault.entities(recent=2)] == [("Marta", 2)]
