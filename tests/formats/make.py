"""Write fixtures of the current format to a new directory: python -m tests.formats.make. Existing ones are frozen."""

import json
import shutil
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import reverie
from benchmarks.common import use_temporary_home
from reverie import Actor, Message, Proposal
from reverie.serialization import to_json_value
from reverie.storage.migrations import FORMAT_VERSION

START_TIME = datetime(2026, 3, 2, 9, 30, tzinfo=timezone(timedelta(hours=8)))
LATER_TIME = datetime(2026, 4, 1, tzinfo=UTC)
MESSAGES = [
    Message(f"m{n}", "s1", START_TIME + timedelta(minutes=n), role, text, None, "shop", event, "day-1.jsonl", n + 1)
    for n, (role, event, text) in enumerate(
        [
            ("user", None, "Always use uv to install packages. The party is at Quillmarsh."),
            ("tool", "failure", "$ pip install redis\nerror: externally managed environment"),
            ("assistant", None, "Understood, I'll run uv add instead."),
            ("user", None, "供应商的发票要寄到上海分公司 🎉"),
            ("user", None, "A passing remark about Zanzibar"),
        ]
    )
]


def populate_vault(vault):
    vault.ingest(MESSAGES)
    rule = "Always use uv to install packages"
    message_id = vault.recall(rule, "shop", mode="fast")[0].id
    run = vault.dream([Proposal(text=rule, confidence=0.9, anchors=[(message_id, rule)])])
    vault.approve(run.proposed[0].id)
    vault.remember("I live in Porto", key="home", observed_at=START_TIME)
    vault.remember("I live in Oslo", key="home", observed_at=LATER_TIME)
    gate_memory = vault.remember("The gate opens at six", scope="shop", observed_at=START_TIME).memory
    vault.edit(gate_memory.id, "The gate opens at seven", observed_at=LATER_TIME)
    vault.retire(vault.remember("The cache is cold", observed_at=START_TIME).memory.id, at=LATER_TIME)
    for year in 1970, 1972:
        vault.remember(f"Kim was born in {year}", observed_at=START_TIME)
    vault.alias("Kimmy", "Kim")
    vault.set_block("me", "A backend developer")
    agent = vault.acting_as(Actor("agent", "codex", "shop"))
    agent.remember("发票寄到上海分公司", scope="shop", quote="发票要寄到上海分公司")
    agent.remember("Write short commit subjects", kind="rule", scope="shop")
    agent.suggest_learning("Virtual environments", "pip refused to install", anchor=message_id)
    agent.context(scope="shop", session="s2")
    vault.forget(vault.remember("There is a party", scope="shop", quote="The party is at Quillmarsh.").memory.id)
    vault.forget(matching="Zanzibar")
    vault.index()

    vault.study.add_concept("Indexes", requires=["B-trees"], aliases=["索引"])
    vault.study.add("A B-tree keeps its keys {{c1::sorted}}", concept="B-trees")
    (card,) = vault.study.add("What does an index cost?", "Space and slower writes", concept="Indexes", tags=["sql"])
    for days, rating in (0, "good"), (1, "again"), (4, "easy"):
        vault.study.review(card.id, rating, now=START_TIME + timedelta(days))


def read_vault_contents(vault):
    statuses = "active", "pending", "superseded", "retired"
    ids = sorted(memory.id for status in statuses for memory in vault.memories(all_scopes=True, status=status))
    hits = vault.recall("发票", "shop", mode="fast", tier="message")
    return to_json_value(
        {
            "memories": [vault.history(id) for id in ids],
            "messages": vault.conversation(hits[0].id, 10),
            "conflicts": vault.conflicts(),
            "pending": vault.pending(),
            "decisions": vault.decisions(),
            "dreams": vault.dream_log(),
            "servings": vault.servings(),
            "aliases": vault.entity("Kimmy").aliases,
        }
    )


def read_study_contents(study):
    cards = sorted(study.search(), key=lambda card: card.id)
    history = [study.history(card.id) for card in cards]
    return to_json_value(
        {"cards": cards, "history": history, "concepts": study.concepts(now=LATER_TIME), "inbox": study.inbox()}
    )


if __name__ == "__main__":
    output_directory = Path(__file__).with_name(str(FORMAT_VERSION))
    output_directory.mkdir()
    with use_temporary_home() as home:
        with reverie.open(home / "vault.db") as vault:
            populate_vault(vault)
            vault.checkpoint(output_directory / "checkpoint.json")
            expected = {"vault": read_vault_contents(vault), "study": read_study_contents(vault.study)}
        shutil.copy(home / "vault.db", output_directory)
        shutil.copy(home / "vault.db.d" / "study.db", output_directory)
        with reverie.open(home / "vault.db") as vault:
            vault.export(home / "export.jsonl")
        shutil.copy(home / "export.jsonl", output_directory)
    (output_directory / "expected.json").write_text(
        json.dumps(expected, ensure_ascii=False, indent=1), encoding="utf-8"
    )
