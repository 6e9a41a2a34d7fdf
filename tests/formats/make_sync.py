"""Write a sync directory of the current format: python -m tests.formats.make_sync. Existing ones are frozen."""

import json
from pathlib import Path

import reverie
from benchmarks.common import use_temporary_home
from reverie.sync.directory import HEADER
from tests.formats.make import populate_vault


def read_synced_contents(vault):
    queries = {
        "messages": "SELECT id, scope, session, time, role, text FROM records WHERE tier = 'message' ORDER BY id",
        "versions": "SELECT id, version, text, status, confirmed, valid_to, detail FROM wordings ORDER BY 1, 2",
        "edges": "SELECT source, relation, target, start, stop FROM edges WHERE source GLOB 'm*' ORDER BY 1, 2, 3",
        "notes": "SELECT id, key, state FROM notes WHERE type IN ('decision', 'erased', 'erased_content') ORDER BY 1",
    }
    return {name: list(map(list, vault.store.fetch_rows(query))) for name, query in queries.items()}


if __name__ == "__main__":
    output_directory = Path(__file__).resolve().parent / HEADER.decode().strip().removeprefix("reverie-")
    output_directory.mkdir()
    with use_temporary_home(), reverie.open() as vault:
        populate_vault(vault)
        key = vault.sync_init(output_directory / "directory", name="frozen").key
        expected = {"key": key, "contents": read_synced_contents(vault)}
    (output_directory / "expected.json").write_text(json.dumps(expected, ensure_ascii=False) + "\n", encoding="utf-8")
