"""The adapter for the peers' runner, which fixes the method names. As for the peers, a bulk write also embeds."""

import os
from datetime import datetime

import reverie


def build_message(item):
    """The runner passes no session ids, but the turns of a session have the same timestamp."""
    return reverie.Message(item["id"], item["time"], datetime.fromisoformat(item["time"]), "user", item["text"])


class Store:
    LIMIT_IS_NATIVE = True

    def __init__(self, directory):
        self.vault = reverie.open(directory / "vault.db")
        self.mode = os.environ["REVERIE_BENCH_MODE"]

    def add_many(self, items):
        self.vault.ingest(map(build_message, items))
        self.vault.index()

    def add(self, item):
        if item["id"] == "warm-up":  # the runner's signal to load the models; it deletes this item afterwards
            memory_id = self.vault.remember(item["text"]).memory.id
            self.vault.index()
            return memory_id
        if os.environ["REVERIE_BENCH_WRITE"] == "remember":
            return self.vault.remember(item["text"], observed_at=datetime.fromisoformat(item["time"]))
        return self.vault.ingest([build_message(item)])

    def search(self, query, limit, asked_at):
        now = datetime.fromisoformat(asked_at) if asked_at else None
        hits = self.vault.recall(query, limit=limit, now=now, mode=self.mode)
        return [{"id": hit.ref or hit.id, "text": hit.text, "score": hit.score} for hit in hits]

    def delete(self, handle):
        self.vault.forget(handle)

    def close(self):
        self.vault.close()
