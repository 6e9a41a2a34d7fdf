import sys
from pathlib import Path

from reverie import filesystem


def test_write_atomically_on_windows_retries_while_file_is_open(home, monkeypatch):
    errors, replace = [PermissionError(), PermissionError()], Path.replace

    def replace_after_errors(source_path, target_path):
        if errors:
            raise errors.pop()
        return replace(source_path, target_path)

    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(Path, "replace", replace_after_errors)
    filesystem.write_atomically(home / "settings", "new")
    assert (home / "settings").read_text(encoding="utf-8") == "new"


def test_vault_connection_uses_full_fsync(vault):
    assert vault.store.fetch_value("PRAGMA fullfsync") == 1
