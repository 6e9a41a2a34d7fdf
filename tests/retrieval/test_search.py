"""The hits of `Vault.recall` and their order, without a model."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import reverie
from reverie import Actor
from reverie.errors import InvalidInput
from reverie.retrieval import keyword_search

JANUARY, MARCH, JUNE = (datetime(2026, month, 1, tzinfo=UTC) for month in (1, 3, 6))


@pytest.fixture
def recall_texts(vault):
    return lambda query, **options: [hit.text for hit in vault.recall(query, mode="fast", **options)]


def update_memory(vault, memory, **changes):
    with vault.store.write(Actor()) as tx:
        tx.update_memory(memory.id, **changes)


def test_recall_with_single_memory_returns_it(vault, recall_texts):
    vault.remember("Thanks go to Oona")
    assert recall_texts("Oona") == ["Thanks go to Oona"]
    assert recall_texts("Thanks go to Oona") == ["Thanks go to Oona"]


def test_recall_in_empty_vault_returns_nothing(vault):
    assert vault.recall("anything") == []
    assert vault.recall("yesterday", floor=False) == []


@given(st.text(st.characters(exclude_categories=[])) | st.text('"*():^-+ ANDOR好\0_a1'))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_recall_with_arbitrary_text_succeeds(vault, query):
    vault.remember("a1 AND 好")
    assert {hit.text for hit in vault.recall(query, mode="fast", floor=False)} <= {"a1 AND 好"}


def test_recall_with_huge_query_matches_its_end(vault, recall_texts):
    vault.remember("The kiln is in Leeds")
    assert recall_texts("the " * 500_000 + "kiln") == ["The kiln is in Leeds"]


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "slow"},
        {"limit": -1},
        {"limit": 10**6},
        {"kind": "x"},
        {"tier": "x"},
        {"now": JUNE.replace(tzinfo=None)},
    ],
)
def test_recall_with_invalid_option_raises(vault, options):
    with pytest.raises(InvalidInput):
        vault.recall("kiln", **options)


def test_recall_in_project_excludes_other_projects(vault, recall_texts, make_message):
    vault.remember("Use port 7001", scope="shop")
    vault.remember("The default port is 80")
    vault.ingest(
        [make_message("port 7002 it is", scope="shop", session="s"), make_message("lunch", scope="blog", session="s")]
    )
    assert recall_texts("port", scope="blog", floor=False) == ["The default port is 80"]
    assert recall_texts("port") == ["The default port is 80"]
    assert len(recall_texts("port", scope="shop")) == 3
    assert len(recall_texts("port", all_scopes=True)) == 3
    agent = vault.acting_as(Actor("agent", "codex", "blog"))
    for options in {"scope": "shop"}, {"all_scopes": True}:
        assert [hit.scope for hit in agent.recall("port", mode="fast", **options)] == [None]


def test_recall_matching_question_returns_following_answer(vault, recall_texts, make_message):
    turns = ["Nice weather.", "Which glaze did you choose for the teapot?", "Celadon, in the end.", "Lovely."]
    vault.ingest([make_message(text, session="talk") for text in turns[:2]] + [make_message("Celadon is a colour.")])
    recall_texts("teapot")  # loads the metadata cache, which the next turns must extend
    vault.ingest([make_message(text, session="talk") for text in turns[2:]])
    assert set(recall_texts("glaze for the teapot")[:2]) == set(turns[1:3])


def test_recall_with_unmatched_term_uses_prefix_match(vault, recall_texts):
    vault.remember("Authentication uses passkeys")
    vault.remember("Lint before pushing")
    assert recall_texts("auth") == ["Authentication uses passkeys"]
    assert recall_texts("linter") == ["Lint before pushing"]


@pytest.mark.parametrize("query", ["kiln", "what about the kiln?"])
def test_recall_with_one_match_excludes_trivial_adjacent_turns(vault, recall_texts, make_message, query):
    vault.ingest(make_message(text, session="talk") for text in ["ok", "The kiln is in Leeds", "Done.", "好的。"])
    assert recall_texts(query) == ["The kiln is in Leeds"]


def test_recall_ranks_duplicate_messages_lower(vault, recall_texts, make_message):
    vault.ingest([make_message("run the tests again"), *(make_message("run the tests") for _ in range(20))])
    assert recall_texts("run tests", limit=2) == ["run the tests", "run the tests again"]


def test_recall_naming_speaker_ranks_their_message_first(vault, make_message):
    vault.ingest([make_message("I keep bees.", speaker=name) for name in ("Ines", "Olu", "Wen")])
    assert vault.recall("does Olu keep bees?", mode="fast")[0].record.speaker == "Olu"


def test_recall_returns_record_linked_by_entity(vault):
    for text in "Ines works at Brightmoor", "Brightmoor sits beside the harbour", "Olu likes tea":
        vault.remember(text)
    first, second = vault.recall("where does Ines work", mode="fast")
    assert (first.text, second.text) == ("Ines works at Brightmoor", "Brightmoor sits beside the harbour")
    assert second.why["entities"] > 0


@pytest.mark.parametrize(("alias", "name"), [("k8s", "Kubernetes"), ("阿伟", "王建国")])
def test_recall_by_alias_matches_only_while_alias_is_active(vault, recall_texts, alias, name):
    vault.remember(f"{name}, 2019")
    with vault.store.write(Actor()) as tx:
        note = tx.add_note("alias", {"entity": f"_{name.lower()}"}, key=f"_{alias}", state="active")
    assert recall_texts(alias) == [f"{name}, 2019"]
    with vault.store.write(Actor()) as tx:
        tx.update_note(note.id, state="undone")
    assert recall_texts(alias) == []


def test_recall_resolves_yesterday_in_time_zone_of_now(vault, make_message):
    timestamp = datetime.fromisoformat("2026-03-10T21:30-07:00")
    vault.ingest(
        [
            make_message("Booked the ferry", time=timestamp),
            make_message("Fed the cat", time=timestamp - timedelta(days=1)),
        ]
    )
    (hit,) = vault.recall("yesterday", now=timestamp + timedelta(hours=11), mode="fast")
    assert (hit.text, hit.time.day) == ("Booked the ferry", 10)


def test_recall_resolves_yesterday_in_configured_time_zone(home, make_message):
    with reverie.open(settings=reverie.Settings(timezone="America/Los_Angeles")) as vault:
        vault.ingest([make_message("Booked the ferry", time=datetime(2026, 3, 11, 4, 30, tzinfo=UTC))])
        (hit,) = vault.recall("what happened yesterday?", now=datetime(2026, 3, 11, 16, tzinfo=UTC), mode="fast")
    assert hit.time.day == 10


def test_recall_by_date_matches_relative_date_in_text(vault, make_message):
    vault.ingest(
        [
            make_message("The audit is tomorrow", time=datetime(2026, 4, 14, tzinfo=UTC)),
            make_message("The audit went well"),
        ]
    )
    (hit,) = vault.recall("what was on 15 April?", now=datetime(2026, 9, 1, tzinfo=UTC), mode="fast")
    assert (hit.text, hit.dates) == ("The audit is tomorrow", ["2026-04-15"])


@pytest.mark.parametrize("query", ["dinner last March", "三月的 dinner", "dinner three months ago"])
def test_recall_with_period_ranks_records_in_period_first(vault, make_message, query):
    vault.ingest([make_message("Dinner out", time=time) for time in (JANUARY, MARCH + timedelta(3), JUNE)])
    assert vault.recall(query, now=JUNE, mode="fast")[0].time.month == 3


def test_recall_with_first_or_latest_orders_by_time(vault, recall_texts, make_message):
    texts = [f"Went climbing, route {number}" + " and more" * (number % 7) for number in range(300)]
    vault.ingest([make_message("Bought milk"), *map(make_message, texts), make_message("Bought eggs")])
    assert recall_texts("when did I first go climbing")[:2] == texts[:2]
    assert recall_texts("latest climbing")[:2] == texts[:-3:-1]


def test_recall_applies_filters_before_limit(vault, recall_texts, make_message, monkeypatch):
    monkeypatch.setattr(keyword_search, "MAX_POSTINGS_PER_TERM", 20)
    vault.remember("Deploy after lunch, and never in a hurry", kind="rule", observed_at=JANUARY)
    vault.ingest(make_message(f"deploy the shop {n}", scope="shop", speaker="Ines", time=MARCH) for n in range(12))
    vault.ingest(make_message(f"deploy the site {n}", speaker="Olu", role="assistant", time=MARCH) for n in range(12))
    vault.ingest(make_message("deploy", time=JUNE, scope="blog") for _ in range(600))
    recall_all_scopes = partial(recall_texts, "deploy", all_scopes=True)
    assert len(recall_texts("deploy", scope="shop", tier="message", limit=24)) == 24
    assert len(recall_all_scopes(since=MARCH, until=JUNE, limit=50)) == 24
    assert [text[:15] for text in recall_all_scopes(speaker="ines")] == ["deploy the shop"] * 10
    assert [text[:15] for text in recall_all_scopes(speaker="assistant")] == ["deploy the site"] * 10
    for memory_filter in {"kind": "rule"}, {"tier": "memory"}, {"confirmed": True}:
        assert recall_all_scopes(**memory_filter) == ["Deploy after lunch, and never in a hurry"]
    assert "Deploy after lunch, and never in a hurry" in recall_all_scopes()
    assert recall_all_scopes(kind="fact") == []
    assert recall_all_scopes(confirmed=False) == []


def test_recall_with_frequent_terms_finds_old_cooccurrence(vault, recall_texts, make_message, monkeypatch):
    monkeypatch.setattr(keyword_search, "MAX_POSTINGS_PER_TERM", 20)
    vault.ingest(
        [make_message("atlas backup"), *(make_message(("atlas logs", "cirrus backup")[n % 2]) for n in range(400))]
    )
    assert recall_texts("atlas backup")[0] == "atlas backup"


def test_recall_of_long_message_returns_matching_snippet(vault, make_message):
    filler = "Nothing of note happens in this sentence. " * 5_000
    vault.ingest([make_message(f"{filler}The quokka sleeps in the shed. {filler[:900]}", role="assistant")])
    (hit,) = vault.recall("quokka", mode="fast")
    assert "The quokka sleeps in the shed." in hit.text
    assert len(hit.text) <= 1_000


def test_recall_ranks_memory_above_source_and_marks_source_outdated(vault, make_message):
    vault.ingest([make_message("I live in Porto")])
    (message,) = vault.recall("Porto", mode="fast")
    anchors = [(message.id, "live in Porto")]
    old_memory = vault.remember("Home: Porto", key="home", observed_at=JANUARY, anchors=anchors).memory
    hits = vault.recall("I live in Porto", mode="fast")
    assert [(hit.id, hit.outdated) for hit in hits] == [(old_memory.id, False), (message.id, False)]
    vault.remember("Home: Oslo", key="home", observed_at=JUNE)
    assert [(hit.id, hit.outdated) for hit in vault.recall("Porto", mode="fast")] == [(message.id, True)]
    assert [hit.outdated for hit in vault.recall("Porto", mode="fast", as_of=MARCH)] == [False, False]


def test_recall_as_of_returns_text_version_valid_then(vault, recall_texts, make_message):
    memory = vault.remember("Standup is at nine", observed_at=JANUARY).memory
    assert recall_texts("standup") == ["Standup is at nine"]
    vault.edit(memory.id, "Standup is at ten", observed_at=MARCH)
    assert recall_texts("standup") == ["Standup is at ten"]
    vault.retire(memory.id, at=JUNE)
    vault.ingest([make_message("standup is over", time=JUNE)])
    second = timedelta(seconds=1)
    assert recall_texts("standup", as_of=JANUARY - second) == []
    assert recall_texts("standup", as_of=MARCH - second) == ["Standup is at nine"]
    assert recall_texts("standup", as_of=MARCH) == ["Standup is at ten"]
    assert recall_texts("standup", as_of=JUNE) == ["standup is over"]
    assert recall_texts("standup") == ["standup is over"]


def test_recall_excludes_pending_and_expired_memories(vault, recall_texts):
    pending = vault.acting_as(Actor("agent", "codex")).remember("Always squash commits", kind="rule").memory
    vault.remember("The commits are frozen", observed_at=JANUARY, valid_to=MARCH)
    assert recall_texts("commits") == []
    vault.approve(pending.id)
    assert recall_texts("commits") == ["Always squash commits"]


def test_recall_as_of_excludes_text_that_was_only_proposed(vault, recall_texts):
    agent = vault.acting_as(Actor("agent", "codex"))
    pending = agent.remember("Always squash commits", kind="rule", observed_at=JANUARY).memory
    vault.approve(pending.id, text="Never squash commits")
    assert "Always squash commits" not in recall_texts("commits", as_of=MARCH)


def test_recall_excludes_shadowed_memory_only_in_shadowing_project(vault, recall_texts):
    global_memory = vault.remember("Indent with tabs").memory
    update_memory(
        vault, vault.remember("Indent YAML by two", scope="shop").memory, detail={"shadows": [global_memory.id]}
    )
    assert recall_texts("indent", scope="shop") == ["Indent YAML by two"]
    assert recall_texts("indent", scope="blog") == ["Indent with tabs"]
    assert len(recall_texts("indent", all_scopes=True)) == 2


@pytest.mark.parametrize(
    ("higher_fields", "lower_fields"),
    [
        ({}, {"confirmed": False}),
        ({"kind": "lesson"}, {"kind": "lesson", "observed_at": JANUARY.replace(year=2020)}),
    ],
)
def test_recall_with_equal_matches_orders_by_trust_adjustment(vault, recall_texts, higher_fields, lower_fields):
    update_memory(vault, vault.remember("Retry the upload").memory, **higher_fields)
    update_memory(vault, vault.remember("Retry the export").memory, **lower_fields)
    assert recall_texts("retry") == ["Retry the upload", "Retry the export"]


def test_recall_with_equal_matches_ranks_helpful_lesson_first(vault, recall_texts):
    helpful = vault.remember("Retry the upload", kind="lesson").memory
    vault.remember("Retry the export", kind="lesson")
    assert recall_texts("retry") == ["Retry the export", "Retry the upload"]
    vault.acting_as(Actor("agent", "codex")).feedback("helpful", helpful.id)
    assert recall_texts("retry") == ["Retry the upload", "Retry the export"]


def test_recall_channel_shares_sum_to_score(vault, make_message):
    vault.ingest([make_message("Ines fired the kiln", time=MARCH), make_message("The kiln is cold")])
    hits = vault.recall("Ines kiln in March", now=JUNE, mode="fast", floor=False)
    assert {"keywords", "entities", "time"} <= hits[0].why.keys()
    assert hits[0].score > hits[1].score
    assert [sum(hit.why.values()) for hit in hits] == pytest.approx([hit.score for hit in hits], abs=1e-4)


@pytest.mark.parametrize("query", ["thanks!", "ok, sounds good", "好的，谢谢", "what is a blue whale's diet"])
def test_recall_of_small_talk_or_unrelated_query_returns_nothing(vault, recall_texts, make_message, query):
    vault.ingest(
        [
            make_message("Thanks, ok, that sounds good"),
            make_message("好的，谢谢你的帮助"),
            make_message("Make the button blue"),
        ]
    )
    assert recall_texts(query) == []
    assert recall_texts(query, floor=False)


def test_recall_during_concurrent_writes_sees_own_write(vault, recall_texts, make_message):
    def ingest_and_recall(number):
        vault.ingest([make_message(f"parcel x{number}")])
        return recall_texts(f"x{number}")

    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(ingest_and_recall, range(24))) == [[f"parcel x{number}"] for number in range(24)]


def test_recall_after_rollback_discards_cached_metadata(vault, recall_texts, make_message):
    with pytest.raises(KeyError), vault.store.write(Actor()) as tx:
        tx.add_messages([make_message("a kiln", scope="blog")])
        assert recall_texts("kiln", scope="blog") == ["a kiln"]
        raise KeyError
    vault.ingest([make_message("the kiln", scope="shop")])
    assert recall_texts("kiln", scope="blog") == []


def test_recall_in_fast_mode_loads_no_model(vault):
    vault.remember("The kiln is in Leeds")
    script = """import json, sys, reverie
print(json.dumps([len(reverie.open().recall("kiln", mode="fast")), list(sys.modules)]))"""
    hit_count, modules = json.loads(
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    )
    assert hit_count == 1
    assert not {"onnxruntime", "tokenizers", "huggingface_hub"} & set(modules)


def test_recall_with_period_excludes_weak_matches_among_memories_saved_in_it(vault, embedder):
    for text in "Deploys go out on Thursdays", "I am allergic to peanuts", "Tests run with pytest":
        vault.remember(text)
    assert [hit.text for hit in vault.recall("can we deploy today?")] == ["Deploys go out on Thursdays"]
