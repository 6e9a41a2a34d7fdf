"""Conflicts, through plain `remember` and `index` with no key given.

Pairs: each pair of ../shared/cases/conflicts.jsonl goes into a scope of its own, the newer statement a month after
the older. The network was fitted on other pairs (training/data/pairs.txt). The pairs with odd numbers were read
while the rules were written; those with even numbers were not, and are the better estimate. Their totals were
seen a few times while the thresholds were set. Training pairs that came close to any of them, by similarity alone,
were left out of the later additions.

Flood: mutually compatible statements go into one scope, so every flag and supersession is a false positive.
One set is generated, about many people and services in a few dozen frames. The other is sentences in which people
speak of themselves, from the retrieval suites; a few of those do conflict. The labelled pairs are then written
into that scope, to show the effect of a large scope. Both sets were in view while the thresholds were set, and
kinds of statement that were flagged in them got training pairs, so expect more flags on other statements.

Look-alikes: pairs of similar statements that are both true (data/lookalikes.txt), written before the rules.

Rule files: ten files of 50 compatible rules (data/rules.txt), each imported into a project of its own. Since rules
of one file are never compared, they are also written one by one with `remember`.

Speed: the median `remember` into one scope of 1,000 and of 100,000 memories, with a sync to disk for each.
"""

import json
import lzma
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import islice
from pathlib import Path
from statistics import median
from typing import get_args

import reverie
from benchmarks.common import (
    QUICK,
    SAMPLES_DIRECTORY,
    START_TIME,
    WORDS,
    add_memories,
    generate_sentence,
    measure_median_ms,
    print_table,
    use_temporary_home,
)
from reverie.memories.conflicts import list_undecided_pairs
from reverie.relations.classifier import CHANGE_RELATIONS, COMPATIBLE_RELATIONS, CONFLICT_RELATIONS, Relation

DATA_DIRECTORY = Path(__file__).with_name("data")
OUTCOMES = ("superseded", "flagged", "merged", "undecided", "both kept")
FLOOD_SIZE = 500 if QUICK else 5_000

PERSON_TEMPLATES = [
    *("{x} lives in {city}.", "{x} works at {name}.", "{x} is {n} years old.", "{x} speaks {language}."),
    *("{x} likes {food}.", "{x} is allergic to {food}.", "{x} prefers {tool} for side projects."),
    *("{x} visited {city} in 20{n}.", "{x} has a dog called {name}.", "{x}'s birthday is {day} {month}."),
    *("{x}住在{城市}。", "{x}喜欢吃{食物}。", "{x}去过{城市}。", "{x}的工号是 {n}{day}。"),
]
SERVICE_TEMPLATES = [
    *(
        "The {x} service listens on port 80{n}.",
        "The {x} service is written in {tool}.",
        "{name} owns the {x} service.",
    ),
    *("The {x} job runs every {day} minutes.", "Logs of {x} are kept for {n} days.", "The {x} API depends on {name}."),
    *("Never deploy {x} without a backup.", "The timeout of {x} is {n} seconds.", "{x} 服务部署在{城市}机房。"),
]
FIRST_PERSON_TEMPLATES = [
    *(
        "I met {name} in {city}.",
        "I have read {name} twice.",
        "I like the band {name}.",
        "Bought a {name} lamp in {month}.",
    ),
    *("Fixed the {name} bug on {day} {month}.", "Don't use the {name} library.", "我看过电影{name}。"),
]
SLOT_VALUES = {
    "city": "Oslo Lima Accra Perth Quito Turin Osaka Leeds Porto Tunis Hanoi Cork Graz Pune",
    "language": "French German Hindi Polish Swahili Dutch Korean Greek",
    "food": "olives mango sushi peanuts cheese lentils oysters figs",
    "tool": "Python Rust Java Kotlin Ruby Elixir TypeScript",
    "month": "January March April June August October December",
    "城市": "北京 上海 成都 洛阳 桂林 厦门 西安 苏州",
    "食物": "火锅 饺子 烤鸭 米粉 月饼 螃蟹",
}


def generate_statements(count: int) -> list[str]:
    """No subject gets two values for one attribute."""
    rng, names = random.Random(4), (word.title() for word in WORDS[5_000:] if len(word) > 4)
    texts: list[str] = []
    while len(texts) < count:
        person, service = next(names), next(names).lower()
        for subject, templates, sample_size in (
            (person, PERSON_TEMPLATES, 5),
            (service, SERVICE_TEMPLATES, 4),
            ("", FIRST_PERSON_TEMPLATES, 1),
        ):
            sampled = rng.sample(templates, sample_size)
            if {PERSON_TEMPLATES[0], PERSON_TEMPLATES[10]} <= set(sampled):  # both give a residence
                sampled.remove(PERSON_TEMPLATES[10])
            for template in sampled:
                values = {slot: rng.choice(options.split()) for slot, options in SLOT_VALUES.items()}
                texts.append(
                    template.format(
                        x=subject, name=next(names), n=rng.randint(10, 99), day=rng.randint(2, 28), **values
                    )
                )
    rng.shuffle(texts)
    return texts[:count]


def sample_conversation_statements(count: int, half: int = 0) -> list[str]:
    """Half 0 of each suite's conversations is for measuring, and half 1 for fitting."""

    def read_sentences(suite: str, pattern: str) -> Iterator[str]:
        with lzma.open(SAMPLES_DIRECTORY / "suites" / f"{suite}.jsonl.xz", "rt", encoding="utf-8") as cases:
            for case in map(json.loads, islice(cases, half, None, 2)):
                for text in (message["text"] for message in case["messages"] if message["role"] == "user"):
                    parts = re.split(r"(?<=[.!?])\s+|(?<=[。！？\n])", text)
                    yield from (part.strip() for part in parts if re.fullmatch(pattern, part.strip()))

    english = dict.fromkeys(islice(read_sentences("longmemeval", r"(I|My|We)\b[^?]{25,120}\."), 4 * count))
    chinese = dict.fromkeys(islice(read_sentences("lifebench", r"我[^？]{10,45}。"), 4 * count))
    rng = random.Random(4)
    texts = rng.sample(list(chinese), min(count // 4, len(chinese)))
    texts += rng.sample(list(english), min(count - len(texts), len(english)))
    rng.shuffle(texts)
    return texts


def index_vault(vault: reverie.Vault) -> None:
    if problem := vault.index().problem:
        raise SystemExit(f"This benchmark needs the embedding model. {problem}")


def collect_outcomes(vault: reverie.Vault, pairs: Sequence[dict], *, separate_scopes: bool) -> list[str]:
    """Write each pair, and return the outcome for its older statement."""
    id_pairs = []
    for pair in pairs:
        scope, first = pair["id"] if separate_scopes else None, START_TIME + timedelta(days=100)
        old = vault.remember(pair["old"], scope=scope, observed_at=first).memory
        id_pairs.append(
            (old.id, vault.remember(pair["new"], scope=scope, observed_at=first + timedelta(days=30)).memory.id)
        )
    index_vault(vault)
    flagged = {(conflict.old, conflict.new) for conflict in vault.conflicts()}
    undecided = {(old.id, new.id) for old, new in list_undecided_pairs(vault.store, None, 100_000)}
    outcomes = []
    for old, new in id_pairs:
        merged = old == new or vault.get(new).status == "retired"
        applies = vault.get(old).status != "active", (old, new) in flagged, merged, (old, new) in undecided, True
        outcomes.append(OUTCOMES[applies.index(True)])
    return outcomes


def format_rates(results: Sequence[tuple[dict, str]]) -> list[str]:
    def format_rate(relations: Sequence[str], *expected: str) -> str:
        matching = [outcome for pair, outcome in results if pair["relation"] in relations]
        hits = sum(outcome in expected for outcome in matching)
        return f"{hits / max(len(matching), 1):.1%} ({hits}/{len(matching)})"

    return [
        *(format_rate(COMPATIBLE_RELATIONS, "superseded", "merged"), format_rate(COMPATIBLE_RELATIONS, "flagged")),
        *(format_rate(CONFLICT_RELATIONS, "superseded", "flagged"), format_rate(CHANGE_RELATIONS, "superseded")),
    ]


def run_flood(vault: reverie.Vault, texts: Sequence[str]) -> list[str]:
    with vault.store.write(vault.actor):  # one sync for all
        for n, text in enumerate(texts):
            vault.remember(text, observed_at=START_TIME + timedelta(minutes=n))
    index_vault(vault)
    superseded_count = len(vault.memories(status="superseded", limit=len(texts)))
    undecided_count = len(list_undecided_pairs(vault.store, None, 100_000))
    return [f"{100 * count / len(texts):.2f}" for count in (len(vault.conflicts()), superseded_count, undecided_count)]


def read_data_lines(file_name: str) -> list[str]:
    lines = (DATA_DIRECTORY / file_name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]


def measure_lookalikes(home: Path) -> None:
    sides = [line.split(" | ") for line in read_data_lines("lookalikes.txt")]
    pairs = [{"id": f"pair{index}", "old": old, "new": new} for index, (old, new) in enumerate(sides)]
    with reverie.open(home / "lookalikes.db") as vault:
        counts = Counter(collect_outcomes(vault, pairs, separate_scopes=True))
    print_table("Look-alike pairs, both true", list(OUTCOMES), [[str(counts[outcome]) for outcome in OUTCOMES]])


def measure_rule_files(home: Path) -> None:
    sections_by_project: dict[str, dict[str, list[str]]] = {}
    for line in read_data_lines("rules.txt"):
        if line.startswith("= "):
            sections = sections_by_project[f"project{len(sections_by_project)}"] = {}
        else:
            heading, _, rules = line.partition(": ")
            sections[heading] = rules.split("; ")
    with reverie.open(home / "imported.db") as imported, reverie.open(home / "remembered.db") as remembered:
        for project, sections in sections_by_project.items():
            path = home / project / "AGENTS.md"
            path.parent.mkdir()
            blocks = ["\n- ".join([f"## {heading}\n", *rules]) for heading, rules in sections.items()]
            path.write_text("\n\n".join(blocks), encoding="utf-8")
            imported.import_path(path, scope=project)
            for heading, rules in sections.items():
                for rule in rules:
                    remembered.remember(f"{heading}: {rule}", "rule", scope=project)
        rows = []
        for name, vault in ("imported", imported), ("remembered one by one", remembered):
            index_vault(vault)
            active_count = len(vault.memories(all_scopes=True, limit=1000))
            rows.append([name, str(active_count), f"{100 * len(vault.conflicts()) / active_count:.1f}"])
    print_table("Rule files", ["Rules", "Active", "Conflicts per 100 (goal: at most 2)"], rows)


def measure_write_latency(home: Path) -> None:
    """Rounds alternate between the two vaults, so that background load affects both equally."""
    rng, sizes = random.Random(5), (1_000, 10_000 if QUICK else 100_000)
    with reverie.open(home / "small.db") as first, reverie.open(home / "large.db") as second:
        vaults = dict(zip(sizes, (first, second), strict=True))
        for size, vault in vaults.items():
            add_memories(vault, size)
        rounds = [
            [
                measure_median_ms(vault.remember, [generate_sentence(rng, 7) for _ in range(20)])
                for vault in vaults.values()
            ]
            for _ in range(15)
        ]
    times = dict(zip(sizes, map(median, zip(*rounds, strict=True)), strict=True))
    small, large = times.values()
    rows = [[f"`remember` at {size:,} memories, p50", f"{ms:.2f} ms", ""] for size, ms in times.items()]
    print_table("Writing", ["Figure", "Measured", "Goal"], [*rows, ["ratio", f"{large / small:.2f}", "at most 2"]])


def main(home: Path) -> None:
    lines = (SAMPLES_DIRECTORY / "cases" / "conflicts.jsonl").read_text(encoding="utf-8").splitlines()
    pairs = [json.loads(line) for line in lines[:: 5 if QUICK else 1]]
    with reverie.open(home / "pairs.db") as vault:
        results = list(zip(pairs, collect_outcomes(vault, pairs, separate_scopes=True), strict=True))
    with reverie.open(home / "generated.db") as vault:
        floods = [["generated", *run_flood(vault, generate_statements(FLOOD_SIZE))]]
    with reverie.open(home / "conversations.db") as vault:
        floods.append(["spoken", *run_flood(vault, sample_conversation_statements(FLOOD_SIZE))])
        flooded_results = list(zip(pairs, collect_outcomes(vault, pairs, separate_scopes=False), strict=True))

    languages = sorted({pair["lang"] for pair in pairs})
    groups = {"all": results, "held out": [row for row in results if int(row[0]["id"][1:]) % 2 == 0]}
    groups |= {language: [row for row in results if row[0]["lang"] == language] for language in languages}
    groups[f"all, among {FLOOD_SIZE:,} others"] = flooded_results
    print_table(
        "Conflicts",
        ["Pairs", "True, but retired", "True, but flagged", "Outdated or contradicted, caught", "Outdated, superseded"],
        [
            ["goal", "0%", "at most 15%", "at least 80%", ""],
            *([n, *format_rates(group)] for n, group in groups.items()),
        ],
    )
    counts = Counter((pair["relation"], pair["lang"], outcome) for pair, outcome in results)
    print_table(
        f"Outcome for the older statement ({' / '.join(languages)})",
        ["Relation", *OUTCOMES],
        [
            [
                relation,
                *(
                    " / ".join(str(counts[relation, language, outcome]) for language in languages)
                    for outcome in OUTCOMES
                ),
            ]
            for relation in get_args(Relation)
        ],
    )
    header = ["Statements", "Flags per 100 writes (goal: at most 2)", "Superseded", "Undecided"]
    print_table(f"The queue, with {FLOOD_SIZE:,} memories in one scope", header, floods)
    measure_lookalikes(home)
    measure_rule_files(home)
    measure_write_latency(home)


if __name__ == "__main__":
    with use_temporary_home() as home_directory:
        main(home_directory)
