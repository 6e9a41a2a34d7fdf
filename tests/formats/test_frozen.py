"""Files of every released format open without loss. A result may gain fields, but not lose or change one."""

import json
import shutil
from pathlib import Path

import pytest

import reverie
from reverie.storage.migrations import FORMAT_VERSION
from tests.formats.make import MESSAGES, read_study_contents, read_vault_contents
from tests.formats.make_sync import read_synced_contents

FORMATS_DIRECTORY = Path(__file__).parent
SCHEMA_QUERY = "SELECT name, sql FROM sqlite_schema ORDER BY name"


def select_expected_fields(actual, expected):
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: select_expected_fields(actual.get(key), value) for key, value in expected.items()}
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        return [
            select_expected_fields(item, expected_item) for item, expected_item in zip(actual, expected, strict=True)
        ]
    return actual


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def fixture_directory(request):
    return FORMATS_DIRECTORY / str(request.param)


@pytest.fixture
def expected(fixture_directory):
    return json.loads((fixture_directory / "expected.json").read_text(encoding="utf-8"))


@pytest.fixture
def frozen_vault(fixture_directory, tmp_path):
    (tmp_path / "vault.db.d").mkdir()
    shutil.copy(fixture_directory / "study.db", tmp_path / "vault.db.d")
    with reverie.open(shutil.copy(fixture_directory / "vault.db", tmp_path)) as vault:
        yield vault


def test_open_frozen_vault_and_study_preserves_contents(frozen_vault, expected):
    actual = {"vault": read_vault_contents(frozen_vault), "study": read_study_contents(frozen_vault.study)}
    assert select_expected_fields(actual, expected) == expected


def test_frozen_vault_verifies_and_keeps_tombstones(frozen_vault, fixture_directory):
    key = json.loads((fixture_directory / "checkpoint.json").read_text(encoding="utf-8"))["key"]
    assert frozen_vault.verify(fixture_directory / "checkpoint.json", key=key, deep=True).problems == []
    assert frozen_vault.ingest(MESSAGES).added == 0


def test_frozen_vault_supports_recall_writes_and_erasure(frozen_vault):
    assert frozen_vault.remember("I live in Bergen", key="home").outcome == "superseded"
    assert frozen_vault.recall("install packages", "shop")[0].text == "Always use uv to install packages"
    assert frozen_vault.forget(matching="Porto").complete
    assert frozen_vault.verify().ok


def test_import_frozen_export_preserves_contents(vault, fixture_directory, expected):
    vault.import_path(fixture_directory / "export.jsonl")
    assert select_expected_fields(read_vault_contents(vault), expected["vault"]) == expected["vault"]


def test_migrated_schema_equals_new_schema(frozen_vault, vault):
    assert frozen_vault.store.fetch_rows(SCHEMA_QUERY) == vault.store.fetch_rows(SCHEMA_QUERY)


@pytest.mark.parametrize("name", ["sync-1"])
def test_join_frozen_sync_directory_preserves_contents(vault, tmp_path, name):
    expected = json.loads((FORMATS_DIRECTORY / name / "expected.json").read_text(encoding="utf-8"))
    vault.sync_join(shutil.copytree(FORMATS_DIRECTORY / name / "directory", tmp_path / "carried"), expected["key"])
    assert read_synced_contents(vault) == expected["contents"]
    assert vault.verify().ok
