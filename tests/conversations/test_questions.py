from datetime import timedelta

import pytest

from tests.support.transcripts import START_TIME, TranscriptWriter

NOW = START_TIME + timedelta(days=2)


@pytest.fixture(autouse=True)
def import_history(vault, project_directory):
    for hours, subject, path in (0, "pooling", "src/db.py"), (24, "logging", "log.py"), (26, "retries", "src/db.py"):
        writer = TranscriptWriter(project_directory, subject, start_time=START_TIME + timedelta(hours=hours))
        writer.add_prompt(f"Add {subject} to the service, please").add_reply("Let me look:").add_edit(path)
        vault.import_path(writer.add_reply(f"The service now has {subject}.").path)
    writer = TranscriptWriter(project_directory, "question", start_time=NOW - timedelta(hours=1))
    vault.import_path(writer.add_prompt("Where did we stop last time?").add_reply("We stopped at the retries.").path)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("What did we do yesterday?", ["logging", "retries"]),
        ("昨天我们做了什么？", ["logging", "retries"]),
        ("where did we stop?", ["retries", "logging", "pooling"]),
        ("上次做到哪了", ["retries", "logging", "pooling"]),
        ("What do we know about src/db.py?", ["retries", "pooling"]),
        ("db.py 改过什么", ["retries", "pooling"]),
    ],
)
def test_recall_with_conversation_question_returns_closing_replies_in_order(vault, scope, query, expected):
    hits = vault.recall(query, scope, now=NOW, mode="fast")
    assert [hit.record.text for hit in hits] == [f"The service now has {subject}." for subject in expected]


def test_recall_with_subject_or_other_scope_uses_search(vault, scope):
    assert vault.recall("What did we do about pooling?", scope, now=NOW, mode="fast")[0].record.session == "pooling"
    assert vault.recall("where did we stop?", "other", now=NOW, mode="fast") == []


@pytest.mark.parametrize("query", ["where did we stop?", "what do we know about src/db.py?"])
def test_recall_with_conversation_question_sets_exchange(vault, scope, project_directory, query):
    writer = TranscriptWriter(project_directory, "latest", start_time=NOW).add_prompt(
        "Add connection pooling to the database layer"
    )
    writer.add_reply("Shall I start?").add_prompt("go ahead").add_edit("src/db.py")
    vault.import_path(writer.add_reply("Pooling works, and all tests pass.").path)
    exchange = vault.recall(query, scope=scope, mode="fast")[0].exchange
    assert exchange.request.text == "Add connection pooling to the database layer"
    assert exchange.reply.text == "Pooling works, and all tests pass."


@pytest.mark.parametrize("query", ["what have we been up to lately?", "上次还有什么没做完", "what still remains?"])
def test_recall_with_recency_or_remaining_work_question_returns_conversations(vault, scope, query):
    hits = vault.recall(query, scope, now=NOW, mode="fast")
    assert [hit.record.session for hit in hits] == ["retries", "logging", "pooling"]


def test_recall_with_period_without_conversation_returns_only_records_about_period(vault, scope, project_directory):
    next_month = NOW + timedelta(days=30)
    writer = TranscriptWriter(project_directory, "report", start_time=next_month)
    vault.import_path(writer.add_prompt("Yesterday we changed the supplier").path)
    writer = TranscriptWriter(project_directory, "unrelated", start_time=NOW)
    vault.import_path(writer.add_prompt("We changed the timeout").path)
    hits = vault.recall("what changed yesterday?", scope, now=next_month, mode="fast", floor=False)
    assert [hit.record.session for hit in hits] == ["report"]


def test_file_question_and_filter_with_absolute_path_return_changes(vault, scope, project_directory, monkeypatch):
    monkeypatch.chdir(project_directory)
    path = str(project_directory / "src" / "db.py")
    assert [item.session for item in vault.list_conversations(scope, file=path)] == ["retries", "pooling"]
    hits = vault.recall(f"history of {path}", scope, now=NOW, mode="fast")
    assert [(hit.record.session, hit.why) for hit in hits] == [
        ("retries", {"entities": 1}),
        ("pooling", {"entities": 1}),
    ]


def test_reflect_with_matching_request_includes_reply(vault, scope, project_directory):
    writer = TranscriptWriter(project_directory, "uploads").add_prompt("Why does nginx reject large uploads?")
    vault.import_path(writer.add_reply("The body size limit was one megabyte.").path)
    texts = [hit.text for hit in vault.reflect("why does nginx reject large uploads", scope=scope).groups["said"]]
    assert "The body size limit was one megabyte." in texts


@pytest.mark.parametrize("query", ["where did we stop?", "what do we know about src/db.py?"])
def test_recall_across_projects_returns_current_project_first(vault, scope, tmp_path, query):
    (other_directory := tmp_path / "other").mkdir()
    writer = TranscriptWriter(other_directory, "other", start_time=NOW - timedelta(hours=2))
    writer.add_prompt("Add sharding to the service, please").add_edit("src/db.py")
    vault.import_path(writer.add_reply("The service now has sharding.").path)
    sessions = [hit.record.session for hit in vault.recall(query, scope, all_scopes=True, now=NOW, mode="fast")]
    assert (sessions[0], sessions[-1]) == ("retries", "other")
