from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import pytest

import reverie
from reverie import Message
from reverie.storage.ledger import get_head_seq
from reverie.storage.messages import list_messages_between
from reverie.storage.validation import MAX_MEMORY_CHARS, MAX_MESSAGE_CHARS

TIMESTAMP = datetime(2026, 3, 10, 21, 30, tzinfo=timezone(timedelta(hours=-7)))
MESSAGE = Message("m1", "s1", TIMESTAMP, "user", "We deploy from the release branch", scope="shop")


def test_ingest_message_round_trips(vault):
    vault.ingest([replace(MESSAGE, text="Đà Nẵng 東京 🎉", speaker="Lin", source="a.jsonl", line=7)])
    (message,) = list_messages_between(vault.store)
    assert vault.get(message.id) == message
    assert (message.ref, message.text, message.speaker, message.line) == ("m1", "Đà Nẵng 東京 🎉", "Lin", 7)
    assert message.time.isoformat() == "2026-03-10T21:30:00-07:00"


def test_write_duplicate_changes_nothing(vault):
    vault.ingest([MESSAGE, MESSAGE])
    first = vault.remember("Deploys go out from main", scope="shop")
    head_seq = get_head_seq(vault.store)
    duplicates = [MESSAGE, replace(MESSAGE, session="a fork"), replace(MESSAGE, time=TIMESTAMP + timedelta(1))]
    assert vault.ingest(duplicates).added == 0
    second = vault.remember("deploys go out  from main.", scope="shop")
    assert second.outcome == "duplicate"
    assert second.memory.id == first.memory.id
    assert get_head_seq(vault.store) == head_seq


def test_ingest_same_id_in_other_session_or_scope_stores_each(vault):
    other_session = replace(MESSAGE, session="s2", text="Something else")
    other_scope = replace(MESSAGE, scope="blog", text="A third thing")
    assert vault.ingest([MESSAGE, other_session, other_scope]).added == 3


def test_ingest_invalid_characters_replaces_only_them(vault):
    vault.ingest([replace(MESSAGE, id="\ud800", session="\udfff", text="before \ud83d after\0 nul")])
    assert list_messages_between(vault.store)[0].text == "before \ufffd after\ufffd nul"


@pytest.mark.parametrize(
    ("changes", "expected_error"),
    [
        ({"time": TIMESTAMP.replace(tzinfo=None)}, "time zone"),
        ({"time": "2026-03-10"}, "time zone"),
        ({"text": None}, "text.*NoneType"),
        ({"id": ""}, r"\bid\b"),
        ({"event": "sneeze"}, "event"),
        ({"text": "x" * (MAX_MESSAGE_CHARS + 1)}, "2,000,000"),
    ],
)
def test_ingest_invalid_message_rejects_the_batch(vault, changes, expected_error):
    with pytest.raises(reverie.InvalidInput, match=expected_error):
        vault.ingest([MESSAGE, replace(MESSAGE, **{"id": "m2"} | changes)])
    assert get_head_seq(vault.store) == 0


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ({"text": " \n"}, "text"),
        ({"kind": "rumour"}, "rumour"),
        ({"confidence": 80}, "confidence.*80"),
        ({"confidence": float("nan")}, "confidence.*nan"),
        ({"observed_at": TIMESTAMP.replace(tzinfo=None)}, "time zone"),
        ({"observed_at": TIMESTAMP, "valid_to": TIMESTAMP - timedelta(1)}, "valid_to"),
        ({"text": "x" * (MAX_MEMORY_CHARS + 1)}, "20,000"),
    ],
)
def test_remember_invalid_memory_writes_nothing(vault, arguments, expected_error):
    with pytest.raises(reverie.InvalidInput, match=expected_error):
        vault.remember(**{"text": "The gate opens at six"} | arguments)
    assert get_head_seq(vault.store) == 0


def test_write_secret_in_any_field_never_reaches_disk(vault, home):
    secret = "ghp_" + "Zq7Xk2Lm9Rt4" * 3
    text = f"use {secret} here"
    vault.ingest([Message(text, text, TIMESTAMP, "user", text, speaker=text, source=text)])
    memory = vault.remember(text, key=text, quote=f"or {text}", reference=text, when=text, cues=[text]).memory
    vault.edit(memory.id, f"now {text}")
    vault.set_block("me", text)
    vault.request_erasure(memory.id, reason=text)
    vault.context(session=text)
    with pytest.raises(reverie.InvalidInput, match="scope"):
        vault.remember("Fine", scope=secret)
    assert vault.get(memory.id).text.startswith("now use ")
    vault.close()
    assert [path for path in home.rglob("*") if path.is_file() and b"zq7xk2lm9rt4" in path.read_bytes().lower()] == []


def test_write_adds_text_free_ledger_entry_for_every_row(vault):
    vault.ingest([MESSAGE])
    agent = vault.acting_as(reverie.Actor("agent", "codex", "shop"))
    memory = agent.remember("Deploys use the release branch", scope="shop", quote="the release branch").memory
    vault.approve(memory.id)
    ledger_text = repr(vault.store.fetch_rows("SELECT action, actor, part, subject FROM ledger")).lower()
    assert [word for word in ("shop", "release", "codex", "s1") if word in ledger_text] == []
    for table_name in "records", "versions", "edges", "notes":
        ledger_seqs = vault.store.fetch_column(t"SELECT seq FROM ledger WHERE part = {table_name} AND digest NOTNULL")
        assert ledger_seqs
        assert sorted(vault.store.fetch_column(t"SELECT seq FROM {table_name:raw}")) == ledger_seqs


def test_write_failure_rolls_back(vault):
    vault.ingest([MESSAGE])
    (message,) = list_messages_between(vault.store)
    head_seq = get_head_seq(vault.store)
    with pytest.raises(reverie.InvalidInput, match=message.id):
        vault.remember("Deploys go out from main", anchors=[(message.id, "from main")])
    assert get_head_seq(vault.store) == head_seq
    assert vault.memories() == []


def test_ingest_awaited_quote_anchors_the_memory(vault):
    memory = vault.remember("Deploys use the release branch", scope="shop", quote="from the release branch").memory
    assert [anchor.relation for anchor in memory.anchors] == ["awaits_quote"]
    vault.ingest([replace(MESSAGE, id="m0", scope="blog", time=datetime.now(UTC))])
    assert vault.get(memory.id).anchors[0].record is None
    vault.ingest([MESSAGE, replace(MESSAGE, id="echo", role="assistant")])
    (anchor,) = vault.get(memory.id).anchors
    assert vault.get(anchor.record).ref == "m1"
    assert anchor.quote == "from the release branch"
