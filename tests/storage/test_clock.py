from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from reverie.storage import journal


def remember_with_clock_offset(vault, text, offset):
    with patch.object(journal, "get_current_time", return_value=datetime.now(UTC) + offset):
        return vault.remember(text).memory


def test_remember_after_clock_steps_back_supersedes(vault):
    old = remember_with_clock_offset(vault, "The proxy listens on port 81", timedelta(hours=30))
    assert [hit.id for hit in vault.recall("proxy", mode="fast")] == [old.id]
    new = vault.remember("The proxy listens on port 82").memory
    assert new.observed_at > old.observed_at
    assert [hit.id for hit in vault.recall("proxy", mode="fast")] == [new.id]


def test_context_after_clock_steps_back_includes_recent_memory(vault):
    memory = remember_with_clock_offset(vault, "The proxy listens on port 81", timedelta(hours=3))
    assert memory.text in vault.context(topic="fact").text


def test_remember_after_wrong_clock_reading_uses_system_time(vault):
    remember_with_clock_offset(vault, "The kettle is descaled", timedelta(days=4000))
    assert vault.remember("The proxy listens on port 81").memory.observed_at <= datetime.now(UTC)
