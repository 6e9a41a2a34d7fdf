"""A hit stands for its exchange."""

from datetime import UTC, datetime

import pytest

from reverie import Actor, Settings
from reverie.errors import ModelUnavailable
from reverie.inference import encoders, loader
from reverie.retrieval import vector_search

REQUEST = "Why does the kiln controller reboot at night?"
REPLY = "The watchdog timeout was shorter than the cooling cycle, so I raised it to 90 seconds."


@pytest.fixture
def ingest_turns(vault, make_message):
    def ingest(*turns, **fields):
        vault.ingest(make_message(text, role=role, session="talk", **fields) for role, text in turns)

    return ingest


def get_texts(exchange):
    return exchange.request.text, exchange.reply.text


@pytest.mark.parametrize("query", ["kiln controller", "watchdog timeout", "firmware logs"])
@pytest.mark.parametrize("is_incremental", [False, True])
def test_recall_of_exchange_returns_one_hit_with_request_and_reply(vault, ingest_turns, query, is_incremental):
    turns = [
        ("user", REQUEST),
        ("assistant", "Let me check the kiln controller's firmware logs."),
        ("assistant", REPLY),
        ("assistant", "Done."),
        ("tool", "$ make flash"),
    ]
    for batch in [[turn] for turn in turns] if is_incremental else [turns]:
        vault.recall(query, mode="fast")  # loads the metadata cache, which the next turns must extend
        ingest_turns(*batch)
    (hit,) = vault.recall(query, mode="fast")
    assert hit.text in (REQUEST, REPLY)
    assert get_texts(hit.exchange) == (REQUEST, REPLY)


@pytest.mark.parametrize("assent", ["go ahead and do it", "好的，继续"])
def test_recall_of_reply_to_assent_returns_earlier_request(vault, ingest_turns, assent):
    ingest_turns(("user", REQUEST), ("assistant", "Shall I investigate?"), ("user", assent), ("assistant", REPLY))
    hits = vault.recall("how long is the watchdog timeout?", mode="fast", floor=False)
    assert get_texts(hits[0].exchange) == (REQUEST, REPLY)
    assert assent not in [hit.text for hit in hits]


def test_recall_of_finding_before_reply_returns_finding(vault, ingest_turns):
    finding = "The thermocouple reads 40 degrees too low."
    ingest_turns(("user", REQUEST), ("assistant", finding), ("assistant", REPLY))
    (hit,) = vault.recall("thermocouple", mode="fast")
    assert (hit.text, get_texts(hit.exchange)) == (finding, (REQUEST, REPLY))


def test_recall_in_group_chat_returns_each_speaker(vault, ingest_turns):
    ingest_turns(("user", "Who brings what?"))
    for speaker in "Ines", "Olu", "Wen":
        ingest_turns(("assistant", f"{speaker} brings cake"), speaker=speaker)
    assert [hit.text.split()[-1] for hit in vault.recall("cake", mode="fast")] == ["cake"] * 3


def test_recall_as_of_omits_later_reply(vault, ingest_turns):
    ingest_turns(("user", REQUEST), time=datetime(2026, 1, 1, tzinfo=UTC))
    ingest_turns(("assistant", REPLY), time=datetime(2026, 6, 1, tzinfo=UTC))
    (hit,) = vault.recall("kiln", mode="fast", as_of=datetime(2026, 3, 1, tzinfo=UTC))
    assert hit.exchange is None


def test_recall_in_deep_mode_hides_unreadable_turn_from_cross_encoder(vault, ingest_turns, embedder, monkeypatch):
    try:
        loader.load_cross_encoder(Settings())
    except ModelUnavailable as error:
        pytest.skip(f"needs the cross-encoder: {error}")
    ingest_turns(("user", "The passphrase is marmalade."), time=datetime(2026, 6, 1, tzinfo=UTC))
    ingest_turns(("user", REQUEST), time=datetime(2026, 1, 1, tzinfo=UTC))
    scored_texts, score_texts = [], encoders.CrossEncoder.score_texts

    def record_texts(self, query, texts):
        scored_texts.extend(texts)
        return score_texts(self, query, texts)

    monkeypatch.setattr(encoders.CrossEncoder, "score_texts", record_texts)
    vault.recall("kiln", mode="deep", as_of=datetime(2026, 3, 1, tzinfo=UTC))
    assert scored_texts == [REQUEST]


def test_recall_after_erasing_reply_omits_exchange(vault, ingest_turns):
    ingest_turns(("user", REQUEST), ("assistant", REPLY))
    with_reply = vault.recall("kiln", mode="fast")[0]
    with vault.store.write(Actor()) as tx:
        tx.erase_records([with_reply.exchange.reply.id])
    assert [(hit.text, hit.exchange) for hit in vault.recall("kiln", mode="fast")] == [(REQUEST, None)]


def test_recall_of_two_facts_returns_both(vault, make_message):
    vault.ingest(make_message(f"The staging database port is 5433, note {number}") for number in range(12))
    vault.ingest(make_message(f"Lunch number {number} was late") for number in range(60))
    vault.ingest([make_message("Olu is on call this month, as he told us at the retrospective after the outage")])
    hits = vault.recall("what is the staging database port, and who is on call?", mode="fast", limit=3)
    assert {hit.text[:3] for hit in hits} == {"The", "Olu"}


def test_index_embeds_only_request_and_reply(vault, ingest_turns, embedder):
    turns = ("user", REQUEST), ("assistant", "The logs are rotated hourly."), ("assistant", REPLY)
    ingest_turns(*turns, ("tool", "$ make flash"), ("user", "thanks"))
    assert vault.index().waiting == 0
    sql = "SELECT text FROM records JOIN vectors ON record = seq WHERE length(embedding) ORDER BY seq"
    assert vault.store.fetch_column(sql) == [REQUEST, REPLY]
    assert vault.verify().ok


def test_recall_by_meaning_finds_end_of_long_reply(vault, ingest_turns, embedder):
    report = " ".join(f"Line {number} of the quarterly budget has been approved by the board." for number in range(24))
    reply = f"{report}\n```sh\nmake report\n```\nYour puppy has been sick since Monday and keeps throwing up."
    ingest_turns(("user", "Summarize my inbox"), ("assistant", reply))
    vault.index()
    assert "puppy" in vault.recall("dog illness vomiting")[0].text


def test_recall_while_messages_await_vectors_matches_by_keyword(vault, ingest_turns, embedder, monkeypatch):
    monkeypatch.setattr(vector_search, "MAX_ON_DEMAND_PASSAGES", 1)
    vault.remember("The lease ends in June.")
    vault.index()
    ingest_turns(("user", REQUEST), ("assistant", REPLY))
    assert get_texts(vault.recall("why did the controller keep rebooting?")[0].exchange) == (REQUEST, REPLY)


def test_recall_command_prints_request_and_reply(vault, cli, ingest_turns):
    ingest_turns(("user", REQUEST), ("assistant", REPLY))
    for query in "kiln", "watchdog":
        output = " ".join(cli("recall", query, "--mode", "fast").split())
        assert (output.count(REQUEST), output.count(REPLY)) == (1, 1)


def test_recall_with_all_projects_grant_excludes_personal_and_prefers_own_project(vault, cli):
    for scope in "shop", "blog", "personal":
        vault.remember(f"Deploy the {scope} with rsync", scope=scope)
    cli("config", "grants", "codex:*")
    for name, expected in ("codex", ["shop", "blog"]), ("cursor", ["shop"]):
        agent = vault.acting_as(Actor("agent", name, "shop"))
        assert [hit.scope for hit in agent.recall("rsync", "shop", all_scopes=True, mode="fast")] == expected
