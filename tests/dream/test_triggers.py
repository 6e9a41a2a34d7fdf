from datetime import UTC, datetime, timedelta

from benchmarks.dream_factories import add_message


def test_dream_due_reports_each_trigger_after_minimum_interval(vault):
    def get_due_reason(hours):
        return vault.dream_due(datetime.now(UTC) + timedelta(hours=hours))

    assert get_due_reason(0) is None
    add_message(vault, "fix the build")
    vault.dream()
    assert get_due_reason(100) is None
    add_message(vault, "fix the tests")
    assert get_due_reason(2) is None
    assert "interval" in get_due_reason(25)
    for index in range(5):
        add_message(vault, "fix the docs", session=f"other{index}")
    assert get_due_reason(0) is None
    assert get_due_reason(2) == "6 new conversations"
    for _ in range(3):
        add_message(vault, "not like that", event="rejection")
    assert get_due_reason(2) == "3 new corrections"


def test_dream_due_after_idle_run_is_none(vault):
    add_message(vault, "ok")
    assert vault.dream_due()
    assert vault.dream().status == "idle"
    assert vault.dream_due() is None
