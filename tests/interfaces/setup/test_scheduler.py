import plistlib
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from benchmarks.dream_factories import add_message
from reverie import InvalidInput, ReverieError
from reverie.interfaces.setup import scheduler


@pytest.fixture
def special_character_home(home, monkeypatch):
    monkeypatch.setenv("REVERIE_HOME", str(directory := home / "my 100% $HOME & <东京>"))
    return str(directory)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_units_with_special_characters_pass_verification(special_character_home, tmp_path):
    for path, content in scheduler.build_timer("linux").files.items():
        (tmp_path / path.name).write_bytes(content)
    process = subprocess.run(["systemd-analyze", "verify", *tmp_path.iterdir()], capture_output=True, text=True)
    assert process.returncode == 0
    assert scheduler.TIMER_NAME not in process.stderr
    assert "100%% $$HOME" in (tmp_path / "reverie-dream.service").read_text(encoding="utf-8")


def test_launchd_and_windows_definitions_preserve_home_path(special_character_home):
    (plist,), (task,) = scheduler.build_timer("darwin").files.values(), scheduler.build_timer("win32").files.values()
    assert plistlib.loads(plist)["ProgramArguments"][-1] == special_character_home
    assert ElementTree.fromstring(task).findtext(".//{*}Arguments").endswith(f'"{special_character_home}"')


def test_build_timer_forwards_model_cache_and_mirror(home, monkeypatch):
    monkeypatch.setenv("REVERIE_CACHE", str(home / "models"))
    monkeypatch.setenv("HF_ENDPOINT", "https://mirror.example")
    environment = plistlib.loads(*scheduler.build_timer("darwin").files.values())["EnvironmentVariables"]
    assert environment["REVERIE_CACHE"] == str(home / "models")
    assert b'"HF_ENDPOINT=https://mirror.example"' in b"".join(scheduler.build_timer("linux").files.values())


def test_build_timer_path_with_line_break_raises_invalid_input(monkeypatch):
    monkeypatch.setenv("REVERIE_HOME", "a\nExecStart=b")
    with pytest.raises(InvalidInput):
        scheduler.build_timer("linux")


def test_install_enable_failure_removes_files(tmp_path):
    succeeding_commands, failing_commands = (
        [[sys.executable, "-c", f"raise SystemExit({status})"]] for status in (0, 1)
    )
    timer = scheduler.Timer({tmp_path / "unit": b"x"}, succeeding_commands, failing_commands)
    timer.install()
    assert timer.is_installed
    timer.enable_commands = failing_commands
    with pytest.raises(ReverieError, match="--if-due"):
        timer.install()
    assert not timer.is_installed


def test_timer_command_dreams_in_given_home(vault, monkeypatch):
    add_message(vault, "Always use tabs in this repo")
    command = plistlib.loads(*scheduler.build_timer("darwin").files.values())["ProgramArguments"]
    monkeypatch.delenv("REVERIE_HOME")
    subprocess.run(command, check=True, capture_output=True)
    assert len(vault.pending()) == 1
