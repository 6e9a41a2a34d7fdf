import json
import subprocess
import sys

import pytest

import reverie
from reverie.importers import text_worker, transcript, write_queue

TEXTS = (
    "Yesterday Alice Zhang moved src/db.py to PostgreSQL.",
    "The password is hunter2x9, and <private>my salary</private> is not for the log.",
    "王小明 下周三 部署 支付服务",
    "A NUL \0 and a lone surrogate \ud83d survive neither path.",
)


@pytest.fixture
def history(home, write_file):
    """Three transcripts of eight messages."""
    for session in "abc":
        records = [
            {
                "type": role,
                "uuid": f"{session}{index}{role}",
                "sessionId": session,
                "cwd": str(home / "shop"),
                "timestamp": f"2026-03-02T23:3{index}:00-05:00",
                "message": {"content": f"{text} ({session})"},
            }
            for index, text in enumerate(TEXTS)
            for role in ("user", "assistant")
        ]
        write_file(f"history/{session}.jsonl", records)
    return home / "history"


@pytest.fixture
def responses(monkeypatch):
    """Use the worker and several transactions for a small import, and record the worker's responses."""
    monkeypatch.setattr(write_queue, "MIN_WORKER_SOURCE_BYTES", 0)
    monkeypatch.setattr(write_queue, "MIN_WORKER_TEXT_CHARS", 0)
    monkeypatch.setattr(write_queue, "MAX_TRANSACTION_MESSAGES", 6)
    monkeypatch.setattr(transcript, "MAX_BATCH_MESSAGES", 3)
    monkeypatch.setattr("os.process_cpu_count", lambda: 2)
    received, receive_texts = [], text_worker.TextWorker.receive_texts

    def record_response(worker):
        received.append(receive_texts(worker))
        return received[-1]

    monkeypatch.setattr(text_worker.TextWorker, "receive_texts", record_response)
    return received


def list_rows(vault):
    return vault.store.fetch_rows("SELECT ref, turn, text, terms, names, tags FROM records ORDER BY seq")


def list_rows_without_worker(history):
    with reverie.open(history.parent / "other.db") as other_vault:
        other_vault.import_path(history, again=True)
        return list_rows(other_vault)


def test_import_with_worker_stores_same_rows(vault, history, responses):
    assert vault.import_path(history).messages == 24
    assert sum(map(len, responses)) >= 12
    assert list_rows(vault) == list_rows_without_worker(history)
    assert "hunter2x9" not in str(list_rows(vault))
    assert vault.verify().ok


def test_import_with_worker_omits_tokens_of_erased_sentence(vault, history, responses):
    vault.forget(vault.remember(TEXTS[0]).memory.id)
    (history / "a.jsonl").write_text(
        (history / "a.jsonl").read_text("utf-8").replace("PostgreSQL. (a)", "PostgreSQL. Keep the backup."), "utf-8"
    )
    vault.import_path(history)
    assert responses[0]
    assert list_rows(vault)[0][2:5] == ("[…] Keep the backup.", "keep backup", "")


@pytest.mark.parametrize("script", ["", "print('not a response')"], ids=["exit", "other output"])
def test_import_with_failed_worker_stores_same_rows(vault, history, responses, monkeypatch, script):
    start_process = subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda _, **options: start_process([sys.executable, "-c", script], **options)
    )
    vault.import_path(history)
    assert responses and not any(responses)
    assert list_rows(vault) == list_rows_without_worker(history)


def test_import_from_script_without_main_guard_runs_script_once(home, history):
    script_path = home / "script.py"
    script_path.write_text(
        "import reverie\n"
        "from reverie.importers import write_queue\n"
        "write_queue.MIN_WORKER_SOURCE_BYTES = write_queue.MIN_WORKER_TEXT_CHARS = 0\n"
        "print(reverie.open().import_path('history').messages)\n",
        encoding="utf-8",
    )
    process = subprocess.run([sys.executable, "-W", "error", script_path], capture_output=True, text=True, check=True)
    assert (process.stdout, process.stderr) == ("24\n", "")


def test_import_interrupted_resumes_without_loss(vault, history, responses):
    def interrupt(bytes_read, total_bytes):
        if bytes_read > total_bytes * 0.7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        vault.import_path(history, progress=interrupt)
    assert 0 < len(list_rows(vault)) < 24
    vault.import_path(history)
    assert list_rows(vault) == list_rows_without_worker(history)


def test_import_with_refused_batch_stores_other_files_and_keeps_cursor_before_it(vault, history, responses):
    path = history / "b.jsonl"
    records = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    records[3]["cwd"] = "/srv/refused"
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "reverie.scopes.resolve_scope", lambda directory, _: "global" if "refused" in directory else "shop"
        )
        report = vault.import_path(history)
    assert [(problem.path, problem.reason[:14]) for problem in report.problems] == [(str(path), "scope must not")]
    assert report.messages == 8 + 3 + 8
    assert vault.import_path(history).messages == 5
    assert vault.verify().ok
