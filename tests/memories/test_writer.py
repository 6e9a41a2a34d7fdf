import pytest

from reverie import Actor, Message
from reverie.config import save_settings
from reverie.errors import InvalidInput, NotAllowed


def get_validity_months(vault, memory):
    current = vault.get(memory.id)
    return current.valid_from.month, current.valid_to and current.valid_to.month


def test_remember_changed_value_supersedes_until_undone(vault, month_start, get_active_texts):
    old = vault.remember("The proxy listens on port 81", observed_at=month_start(1)).memory
    result = vault.remember("The proxy listens on port 82", observed_at=month_start(6))
    assert result.outcome == "superseded"
    assert [other.id for other in result.related] == [old.id]
    assert get_validity_months(vault, old) == (1, 6)
    (decision,) = vault.decisions()
    assert old.id in decision.body["memories"]
    assert "port" not in str(decision.body)
    vault.undo(decision.id)
    assert get_active_texts() == {"The proxy listens on port 81", "The proxy listens on port 82"}


@pytest.mark.parametrize("backdated_text", ["I live in Porto", "i live in Porto."])
def test_remember_backdated_repeat_stays_superseded(vault, month_start, get_active_texts, backdated_text):
    vault.remember("I live in Porto", observed_at=month_start(1))
    assert vault.remember("I moved to Oslo", observed_at=month_start(6)).outcome == "superseded"
    assert vault.remember(backdated_text, observed_at=month_start(2)).memory.status == "superseded"
    assert get_active_texts() == {"I moved to Oslo"}


def test_remember_different_subjects_keeps_both(vault, get_active_texts):
    for text in (texts := {"Staging uses Postgres 16", "Production uses Postgres 15"}):
        vault.remember(text)
    assert get_active_texts() == texts
    assert not vault.conflicts()


def test_remember_assistant_echo_adds_no_votes(vault, month_start):
    memory = vault.remember("Ana prefers tabs", kind="preference", confidence=0.7).memory
    for index in range(10):
        vault.ingest([Message(f"m{index}", "s", month_start(1), "assistant", f"Noted ({index}): Ana prefers tabs")])
        assert vault.remember("Ana prefers tabs", kind="preference", quote="Ana prefers tabs").outcome == "duplicate"
    assert vault.memories() == [memory]


@pytest.mark.parametrize("key", [None, "me/home"])
def test_remember_backdated_value_splits_validity(vault, month_start, key):
    porto, oslo, bern = (
        vault.remember(f"I live in {city}", observed_at=month_start(month), key=key).memory
        for city, month in (("Porto", 1), ("Oslo", 6), ("Bern", 3))
    )
    assert [get_validity_months(vault, memory) for memory in (porto, bern, oslo)] == [(1, 3), (3, 6), (6, None)]
    assert [memory.id for memory in vault.history(bern.id).lineage] == [porto.id, bern.id, oslo.id]


def test_remember_backdated_value_before_restatement_is_outdated(vault, month_start, get_active_texts):
    porto = vault.remember("I live in Porto", observed_at=month_start(1)).memory
    assert vault.remember("I live in Porto", observed_at=month_start(8)).outcome == "duplicate"
    oslo = vault.remember("I live in Oslo", observed_at=month_start(6))
    assert oslo.outcome == "outdated"
    assert get_validity_months(vault, oslo.memory) == (6, 8)
    assert get_validity_months(vault, porto) == (8, None)
    assert [other.text[10:] for other in vault.history(porto.id).lineage] == ["Porto", "Oslo", "Porto"]


def test_remember_earlier_value_again_creates_new_memory(vault, month_start, get_active_texts):
    ids = {
        vault.remember(f"住在{city}", observed_at=month_start(index + 1)).memory.id
        for index, city in enumerate(["成都", "杭州", "成都"])
    }
    assert len(ids) == 3
    assert get_active_texts() == {"住在成都"}


def test_remember_with_key_supersedes_same_key_only(vault, get_active_texts):
    vault.remember("blue", key="car/colour")
    vault.remember("blue", key="door/colour")
    assert vault.remember("green", key="car/colour").outcome == "superseded"
    vault.remember("The port is 1", key="a")
    vault.remember("The port is 2", key="b")
    assert get_active_texts() == {"blue", "green", "The port is 1", "The port is 2"}


def test_remember_with_supersedes_inherits_key(vault, get_active_texts):
    first = vault.remember("tea", key="drink").memory
    vault.remember("cocoa", supersedes=first.id)
    vault.remember("water", key="drink")
    assert get_active_texts() == {"water"}


def test_remember_repeated_with_supersedes_resolves_conflict(vault, agent, get_active_texts):
    old = agent.remember("The shop was founded in 2001", scope="shop").memory
    disputed = agent.remember("The shop was founded in 2003", scope="shop")
    assert disputed.outcome == "disputed"
    assert [other.id for other in disputed.related] == [old.id]
    resolved = agent.remember("The shop was founded in 2003", scope="shop", supersedes=old.id)
    assert resolved.memory.id == disputed.memory.id
    assert resolved.outcome == "superseded"
    assert resolved.memory.disputed is False
    assert get_active_texts() == {"The shop was founded in 2003"}
    assert not vault.conflicts()


def test_remember_draft_never_overrides_confirmed(vault, agent):
    confirmed = vault.remember("The proxy listens on port 81", scope="shop", key="port").memory
    assert agent.remember("The proxy listens on port 82", scope="shop").outcome == "disputed"
    assert agent.remember("83", scope="shop", key="port").outcome == "pending"
    assert agent.remember("84", scope="shop", supersedes=confirmed.id).outcome == "pending"
    assert agent.remember("The proxy listens on port 81, over TLS", scope="shop").outcome != "refined"
    assert vault.get(confirmed.id).status == "active"
    assert vault.get(confirmed.id).text == confirmed.text


@pytest.mark.parametrize("key", [None, "port"])
def test_remember_backdated_confirmation_disputes_later_draft(vault, agent, month_start, key):
    agent.remember("The proxy listens on port 82", observed_at=month_start(6), key=key)
    assert vault.remember("The proxy listens on port 81", observed_at=month_start(1), key=key).outcome == "disputed"


def test_remember_different_scope_or_condition_keeps_all(vault, get_active_texts):
    vault.remember("The port is 1", scope="shop")
    vault.remember("The port is 2", scope="blog")
    vault.remember("The port is 3", scope="blog", when="debugging")
    assert len(get_active_texts()) == 3
    assert not vault.conflicts()


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("key", [None, "indent"])
def test_remember_project_value_shadows_global_in_that_project(vault, order, key):
    for text, scope in [("Indent with tabs", None), ("Indent with spaces", "shop")][::order]:
        vault.remember(text, scope=scope, key=key)
    for scope, expected in ("shop", "Indent with spaces"), ("blog", "Indent with tabs"), (None, "Indent with tabs"):
        assert [hit.text for hit in vault.recall("indent", scope=scope, mode="fast")] == [expected]


def test_remember_supersedes_global_from_project_shadows_it(vault):
    global_memory = vault.remember("Ship on Mondays").memory
    project_memory = vault.remember("Ship whenever ready", scope="shop", supersedes=global_memory.id).memory
    assert vault.get(global_memory.id).status == "active"
    assert project_memory.detail["shadows"] == [global_memory.id]


def test_remember_draft_shadows_confirmed_after_resolution(vault, agent):
    global_memory = vault.remember("Indent with tabs").memory
    project_memory = agent.remember("Indent with spaces", scope="shop").memory
    assert "shadows" not in project_memory.detail
    assert not vault.get(global_memory.id).disputed
    vault.resolve(vault.conflicts()[0].id, "new")
    assert vault.get(project_memory.id).detail["shadows"] == [global_memory.id]
    assert vault.get(global_memory.id).status == "active"


def test_remember_global_hides_related_of_other_projects(vault, agent):
    vault.remember("The proxy listens on port 81", scope="blog")
    assert agent.remember("The proxy listens on port 82").related == []


def test_remember_supersedes_in_read_only_scope_raises(vault):

    save_settings(grants=["helper:blog"])
    draft = vault.acting_as(Actor("agent", "writer", "blog")).remember("Posts go out at noon", scope="blog").memory
    with pytest.raises(NotAllowed):
        vault.acting_as(Actor("agent", "helper", "shop")).remember("Posts go out at six", supersedes=draft.id)


def test_write_summary_kind_raises(vault):
    with pytest.raises(InvalidInput, match="summary"):
        vault.remember("All is well", kind="summary")
    with pytest.raises(InvalidInput, match="summary"):
        vault.edit(vault.remember("All is well").memory.id, kind="summary")


@pytest.mark.parametrize(
    "texts",
    [("We use Postgres", "We use Postgres 16"), ("List with ls -r", "List with ls -R"), ("Pin x<=2", "Pin x>=2")],
)
def test_remember_similar_text_with_other_meaning_keeps_both(vault, get_active_texts, texts):
    for text in texts:
        vault.remember(text)
    assert get_active_texts() == set(texts)


def test_edit_new_value_supersedes_other_memory(vault, get_active_texts):
    vault.remember("The proxy listens on port 81")
    vault.edit(vault.remember("Check the firewall").memory.id, "The proxy listens on port 82")
    assert get_active_texts() == {"The proxy listens on port 82"}


def test_forget_merged_memory_erases_both_texts(vault):
    survivor = vault.remember("Likes Quillmarsh cheese").memory
    assert vault.edit(vault.remember("Likes ripe cheese").memory.id, survivor.text).id == survivor.id
    vault.forget(survivor.id)
    assert vault.memories(status=None) == []
    assert vault.verify().ok


def test_remember_draft_text_as_person_confirms_it(vault, agent):
    draft = agent.remember("Tests run on Fridays").memory
    restated = vault.remember("tests run on Fridays.").memory
    assert restated.id == draft.id
    assert restated.confirmed is True


def test_vote_same_evidence_counts_once(vault, month_start):
    memory = vault.remember("Short meetings work best", kind="opinion", confidence=0.6).memory
    vault.ingest([Message("m", "s", month_start(1), "user", "Honestly, short meetings are the best")])
    upvoted = vault.remember(memory.text, kind="opinion", confidence=0.6, quote="short meetings are the best").memory
    assert upvoted.confidence > 0.6
    assert upvoted.votes == 1
    assert vault.vote(memory.id, record=upvoted.anchors[-1].record) == upvoted
    downvoted = vault.vote(memory.id, False, reference="the retro of 3 May")
    assert downvoted.confidence == pytest.approx(0.6, abs=0.002)
    assert downvoted.votes == 0
    with pytest.raises(InvalidInput, match="reference"):
        vault.vote(memory.id)


def test_index_cross_language_conflict_flagged_undo_respected(vault, embedder, month_start, get_active_texts):
    texts = {"The handbook says the warranty lasts two years", "客服说保修期只有一年"}
    for text in sorted(texts):
        assert vault.remember(text).outcome == "created"
    vault.remember("The proxy listens on port 81", observed_at=month_start(1))
    vault.remember("The proxy listens on port 82", observed_at=month_start(2))
    vault.undo(vault.decisions()[0].id)
    vault.index()
    (conflict,) = vault.conflicts()
    assert {conflict.old_memory.text, conflict.new_memory.text} == texts
    assert len(get_active_texts()) == 4
    vault.resolve(conflict.id, "both")
    vault.index(rebuild=True)
    assert not vault.conflicts()
    assert vault.verify().ok
