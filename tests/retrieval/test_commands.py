"""`reverie recall` and `reverie index`."""

from datetime import UTC, datetime

import pytest


@pytest.fixture
def recall_texts(cli):
    return lambda *arguments: [hit["text"] for hit in cli("recall", *arguments, "--mode", "fast", "--json")]


@pytest.mark.parametrize(
    "expected", ["The kiln arrives tomorrow", "2026-01-01", "talk.jsonl:7", "2026-01-02", "keywords"]
)
def test_recall_with_why_prints_text_source_dates_and_channels(vault, cli, make_message, expected):
    vault.ingest([make_message("The kiln arrives tomorrow", source="/logs/talk.jsonl", line=7)])
    assert expected in cli("recall", "kiln", "arrives", "--mode", "fast", "--why")


def test_recall_without_hits_names_other_scopes_with_hits(vault, cli, recall_texts):
    vault.remember("The kiln is in Leeds", scope="pottery")
    assert recall_texts("kiln") == []
    assert "pottery" in cli("recall", "kiln", "--mode", "fast")
    assert cli("recall", "wheel", "--mode", "fast") == "Nothing found.\n"


@pytest.mark.parametrize("options", [["--all-scopes"], ["--scope", "pottery"]])
def test_recall_with_scope_option_returns_project_memory(vault, recall_texts, options):
    vault.remember("The kiln is in Leeds", scope="pottery")
    assert recall_texts("kiln", *options) == ["The kiln is in Leeds"]


def test_recall_with_filter_options_returns_matching_version(vault, recall_texts):
    for city, month in ("Porto", 1), ("Oslo", 6):
        vault.remember(f"Home is {city}", key="home", observed_at=datetime(2026, month, 1, tzinfo=UTC))
    assert recall_texts("home", "--as-of", "2026-03-01") == ["Home is Porto"]
    assert recall_texts("home", "--kind", "fact", "--confirmed", "--since", "2026-03-01") == ["Home is Oslo"]
    assert recall_texts("home", "--tier", "message") == []


def test_recall_with_invalid_date_fails_and_names_value(vault, cli):
    assert "soon" in cli("recall", "home", "--mode", "fast", "--until", "soon", code=1)


def test_index_embeds_each_record_once(vault, cli, embedder):
    vault.remember("The kiln is in Leeds")
    assert cli("index") == "Indexed 1 record.\n"
    assert cli("index", "--json")["embedded"] == 0


def test_index_with_incomplete_model_fails_and_names_file(vault, cli, make_tiny_model):
    vault.remember("The kiln is in Leeds")
    model_directory = make_tiny_model()
    (model_directory / "config.json").unlink()
    cli("config", "embedder", model_directory)
    assert "config.json" in cli("index", "--json", code=1)["problem"]
