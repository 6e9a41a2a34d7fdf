"""Pages on a large vault against one a hundredth its size, and 16 clients at once.

One `reverie serve` process serves both vaults. Everything in them scales together: a fifth of the memories are rules, a
fifth are pending review with a quote, a fifth name one entity, and the rest conflict in pairs; there is one injected
context and one study card for every 100 messages. So the small vault still fills a page. Text and vectors are
synthetic; queries go through the real embedder.

A page's time is the median of 15 whole HTTP requests, alternating between the vaults. Each round first writes a memory,
so that every cache is invalidated. Verify, assess, dream and forget are actions that read the whole vault, not pages.

Then 16 clients, on a thread each, write, read back, search and load pages on the large vault for a minute. A write is
lost if it was acknowledged and is missing after the server has stopped.
"""

import json
import random
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from statistics import median, quantiles

import httpx2

import reverie
from benchmarks.common import (
    BIN_DIRECTORY,
    QUICK,
    START_TIME,
    WORDS,
    generate_messages,
    generate_sentence,
    measure_seconds,
    print_table,
    use_temporary_home,
)
from benchmarks.recall_speed import add_synthetic_vectors
from reverie import Actor, Anchor, Memory, Proposal, Vault, config
from reverie.interfaces.web import tokens
from reverie.interfaces.web.pages import PAGE_MODULES
from reverie.interfaces.web.pages.base import PAGE_SIZE
from reverie.memories import conflicts
from reverie.storage.messages import list_messages_between

MESSAGE_COUNT = 20_000 if QUICK else 100_000
ROUND_COUNT = 5 if QUICK else 15
CLIENT_COUNT = 16
LOAD_SECONDS = 5 if QUICK else 60
ENTITY = "Quillon"


def populate_vault(vault: Vault, message_count: int) -> dict[str, str]:
    """Insert synthetic data, and return each page's URL path by its label."""
    rng = random.Random(3)
    vault.ingest(generate_messages(message_count, scopes=(None, "shop")))
    sampled_messages = list_messages_between(vault.store)[::10]
    memories = []
    with vault.store.write(Actor()) as tx:
        for index, message in enumerate(sampled_messages):
            timestamp, text = START_TIME + timedelta(minutes=index), generate_sentence(rng, 7)
            memory = Memory(
                "", text, "fact", message.scope, "active", "person", "person", 1.0, True, timestamp, timestamp
            )
            memory.anchors = [Anchor(message.id, message.text[:40])]
            if index % 5 == 0:
                memory.kind, memory.votes = "rule", rng.randint(1, 9)
            elif index % 5 == 1:
                memory.status, memory.origin, memory.confirmed = "pending", "dream", False
                memory.confidence = rng.uniform(0.5, 1)
            elif index % 5 == 2:
                memory.text = f"{text[:-1]} with {ENTITY}."
            memories.append(tx.add_memory(memory))
        for old, new in zip(memories[3::5], memories[4::5], strict=False):
            conflicts.flag_conflict(tx, old, new, "contradiction", "synthetic")
        for index in range(message_count // 100):
            body = {
                "ids": [rule.id for rule in rng.sample(memories[::5], 5)],
                "left_out": [],
                "start": True,
                "client": None,
            }
            tx.add_note("serving", body, key=f"s{index}", at=tx.now - timedelta(days=rng.uniform(0, 90)))
    for index in range(message_count // 100):
        vault.study.add(generate_sentence(rng, 6), generate_sentence(rng, 4), concept=WORDS[index % 10])
    for card in vault.study.search(limit=message_count // 200):
        vault.study.review(card.id, "good")
    for _ in range(10):
        vault.dream([])
    run = vault.dream(
        [
            Proposal(text=message.text[:80], confidence=0.9, anchors=[(message.id, message.text[:80])], kind="fact")
            for message in sampled_messages[6:16]
        ]
    )
    for index in range(PAGE_SIZE):
        vault.retire(vault.remember(generate_sentence(rng, 5)).memory.id)
        vault.remember(generate_sentence(rng, 5), key="address", observed_at=START_TIME + timedelta(index))
        vault.suggest_learning(generate_sentence(rng, 3), generate_sentence(rng, 8))
    receipt = vault.forget(vault.remember(generate_sentence(rng, 7)).memory.id)
    add_synthetic_vectors(vault)
    query = "+".join(sampled_messages[5].text.split()[:6])
    static_paths = "/ /conflicts /memories /entities /context /dreams /rules /audit /import /forget /study /study/inbox"
    static_paths += " /study/map /study/progress /study/cards /study/concepts /conversations /decisions /replacements"
    return {path: path for path in [*static_paths.split(), "/receipts"]} | {
        "/conversations, one agent": "/conversations?client=codex",
        "a conversation": f"/conversations/{sampled_messages[5].id}",
        "/memories, a search by status": f"/memories?status=pending&q={WORDS[0]}",
        "/memories, filtered": "/memories?scope=shop&kind=rule&standing=confirmed",
        "/memories, as of a date": "/memories?as_of=2025-01-01",
        "/memories, a search": f"/memories?q={query}",
        "/context, a prompt": f"/context?scope=shop&prompt={query}",
        "a rollback's preview": f"/dreams/{run.id}/rollback",
        "a receipt": f"/receipts/{receipt.id}",
        "an erasure's result": f"/forget/result?key={receipt.id}",
        "a memory": f"/memories/{memories[5].id}",
        "a message": f"/messages/{sampled_messages[5].id}",
        "an entity": f"/entity?name={ENTITY}",
    }


def require_every_route(urls: Iterable[str]) -> None:
    paths = [url.partition("?")[0] for url in urls]
    for route in (route for module in PAGE_MODULES for route in module.router.routes):
        if "GET" in route.methods and not any(map(route.path_regex.fullmatch, paths)):
            raise SystemExit(f"The page {route.path} is not measured; add it to populate_vault.")


@contextmanager
def run_server() -> Iterator[str]:
    with subprocess.Popen([BIN_DIRECTORY / "reverie", "serve", "--port", "0"], stdout=subprocess.PIPE) as server:
        try:
            yield json.loads(server.stdout.readline())["url"].partition("/?")[0]
        finally:
            server.terminate()


def make_client(url: str, vault: Vault) -> httpx2.Client:
    headers = {"Authorization": f"Bearer {tokens.create_token(vault, 'benchmark', 'person')[1]}"}
    return httpx2.Client(base_url=url, headers=headers, timeout=120, trust_env=False, follow_redirects=True)


def measure_pages(sites: list[tuple[httpx2.Client, dict[str, str]]]) -> list[list[str]]:
    rng, durations = random.Random(4), defaultdict(list)
    for client, pages in sites:
        for _ in range(600):
            if "keywords alone" not in client.get(pages["/memories, a search"]).text:
                break
            time.sleep(0.1)  # the model is loading
        else:
            raise SystemExit("The server could not load the embedding model.")
    for _ in range(ROUND_COUNT + 1):
        for client, _pages in sites:
            client.post("/api/remember", json={"text": generate_sentence(rng, 7)}).raise_for_status()
        for name in sites[0][1]:
            for size, (client, pages) in enumerate(sites):
                durations[name, size].append(
                    measure_seconds(lambda client=client, path=pages[name]: client.get(path).raise_for_status())
                )
    rows = []
    for name in sites[0][1]:
        small_ms, large_ms = (1000 * median(durations[name, size][1:]) for size in (0, 1))
        verdict = "met" if large_ms <= 200 and large_ms <= 3 * small_ms else "MISSED"
        rows.append([name, f"{small_ms:.1f} ms", f"{large_ms:.1f} ms", f"{large_ms / small_ms:.1f}×", verdict])
    return rows


@dataclass
class ClientStats:
    texts_by_id: dict[str, str] = field(default_factory=dict)
    latencies_seconds: list[float] = field(default_factory=list)
    error_count: int = 0


def generate_load(client: httpx2.Client, client_index: int, deadline: float) -> ClientStats:
    rng, stats = random.Random(100 + client_index), ClientStats()

    def send_request(method: str, path: str, **body: str) -> httpx2.Response:
        start = time.perf_counter()
        response = client.request(method, path, json=body or None)
        stats.latencies_seconds.append(time.perf_counter() - start)
        return response.raise_for_status()

    while time.monotonic() < deadline:
        text = generate_sentence(rng, 9)
        try:
            id = send_request("POST", "/api/remember", text=text).json()["memory"]["id"]
            stats.texts_by_id[id] = text
            stats.error_count += (send_request("POST", "/api/get", id=id).json() or {}).get("text") != text
            send_request("POST", "/api/recall", query=generate_sentence(rng, 4))
            send_request("GET", rng.choice(["/", "/memories", f"/memories/{id}", "/audit"]))
        except httpx2.HTTPError:
            stats.error_count += 1
    return stats


def main() -> None:
    with (
        use_temporary_home(),
        reverie.open(config.get_vault_path("small")) as small_vault,
        reverie.open() as large_vault,
    ):
        pages = populate_vault(small_vault, MESSAGE_COUNT // 100), populate_vault(large_vault, MESSAGE_COUNT)
        require_every_route(pages[1].values())
        with run_server() as url:
            rows = measure_pages([(make_client(url, small_vault), pages[0]), (make_client(url, large_vault), pages[1])])
            header = ["Page", "A hundredth", "Full size", "Ratio", "Goal: at most 3× and 200 ms"]
            print_table(f"Pages at {MESSAGE_COUNT:,} messages and {MESSAGE_COUNT // 10:,} memories", header, rows)
            clients = [make_client(url, large_vault) for _ in range(CLIENT_COUNT)]
            with ThreadPoolExecutor(CLIENT_COUNT) as pool:
                client_stats = list(
                    pool.map(
                        generate_load, clients, range(CLIENT_COUNT), [time.monotonic() + LOAD_SECONDS] * CLIENT_COUNT
                    )
                )
        texts_by_id = {id: text for stats in client_stats for id, text in stats.texts_by_id.items()}
        lost_count = sum(getattr(large_vault.get(id), "text", None) != text for id, text in texts_by_id.items())
        percentiles_ms = quantiles(
            [1000 * latency for stats in client_stats for latency in stats.latencies_seconds], n=100
        )
        print_table(
            f"{CLIENT_COUNT} clients for {LOAD_SECONDS} s",
            ["Figure", "Measured", "Goal"],
            [
                ["requests", f"{sum(len(stats.latencies_seconds) for stats in client_stats):,}", ""],
                [
                    "latency, median and 99th percentile",
                    f"{percentiles_ms[49]:.0f} and {percentiles_ms[98]:.0f} ms",
                    "",
                ],
                ["errors", sum(stats.error_count for stats in client_stats), 0],
                ["lost writes", f"{lost_count} of {len(texts_by_id):,}", 0],
                ["the chain verifies afterwards", large_vault.verify().ok, True],
            ],
        )


if __name__ == "__main__":
    main()
