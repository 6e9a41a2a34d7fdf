"""Sync as a person uses it: two home directories, the commands, the hooks, and rsync as the transport."""

import io
import json
import shutil
import subprocess
import sysconfig
from datetime import UTC, datetime, timedelta

import pytest

import reverie
from reverie import InvalidInput, maintenance
from reverie.interfaces.setup import doctor
from tests.support.sync import deliver_files
from tests.support.transcripts import TranscriptWriter


@pytest.fixture
def use_home(home, monkeypatch):
    return lambda name: monkeypatch.setenv("REVERIE_HOME", str(home / name))


def run_hook(event_name, writer):
    event = {"hook_event_name": event_name, "session_id": writer.session, "source": "startup"}
    event |= {"cwd": str(writer.project_directory), "transcript_path": str(writer.path)}
    command = [shutil.which("reverie-hook", path=sysconfig.get_path("scripts")), "claude-code"]
    return subprocess.check_output(command, input=json.dumps(event), encoding="utf-8")


@pytest.mark.skipif(not shutil.which("rsync"), reason="needs rsync")
def test_commands_through_rsync_share_and_erase(cli, home, use_home, monkeypatch):
    def run_rsync():
        for source, target in ("one", "two"), ("two", "one"):
            subprocess.run(["rsync", "-au", f"{home / source}/", f"{home / target}/"], check=True)

    def sync_home(name):
        run_rsync()
        use_home(name)
        return cli("sync", "--json")

    use_home("laptop")
    id = cli("remember", "Rent goes to Quillfeather", "--global", "--json")["memory"]["id"]
    key = cli("sync", "init", home / "one", "--name", "laptop", "--json")["key"]
    run_rsync()
    use_home("desktop")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"\ufeff{key}\r\n".encode()), encoding="utf-8"))
    assert "1 memory" in cli("sync", "join", home / "two", "--key", "-", "--name", "desktop")
    assert "Quillfeather" in cli("show", id)
    assert "laptop" in cli("status")

    receipt = cli("forget", id, "--yes", "--json")
    assert receipt["unconfirmed"] == ["laptop"]
    assert sync_home("laptop")["erased"] == 1
    assert sync_home("desktop")["problems"] == []
    assert cli("receipt", receipt["id"], "--json")["unconfirmed"] == []
    assert all(machine["last_sync"] for machine in cli("status", "--json")["sync"]["machines"])


def test_hooks_carry_handoff_to_other_machine(cli, home, use_home):
    use_home("laptop")
    key = cli("sync", "init", home / "carried", "--json")["key"]
    use_home("desktop")
    cli("sync", "join", home / "carried", "--key", key)
    (project_directory := home / "shop").mkdir()
    writer = TranscriptWriter(project_directory, "first", start_time=datetime.now(UTC) - timedelta(hours=1))
    writer.add_prompt("Move the invoice export to the new queue").add_edit("billing/export.py")
    writer.add_reply("The invoice export now uses the new queue. The retry tests are still to be written.")
    use_home("laptop")
    run_hook("SessionEnd", writer)
    use_home("desktop")
    output = run_hook("SessionStart", TranscriptWriter(project_directory, "second"))
    assert "retry tests" in output
    assert "billing/export.py" in output

    cli("import", writer.path)
    use_home("laptop")
    expected = cli("conversations", "--all-scopes", "--json")
    use_home("desktop")
    assert cli("conversations", "--all-scopes", "--json") == expected


def test_timer_tasks_sync_machines(pair):
    laptop, desktop = pair
    laptop.vault.remember("Tests use pytest")
    for machine in pair:
        maintenance.run_timer_tasks(machine.vault, pytest.fail)
        deliver_files(*pair)
    assert desktop.list_memories() == ["Tests use pytest"]


@pytest.mark.parametrize("marker", [".stfolder", ".dropbox"])
def test_init_vault_in_synced_directory_is_refused(cli, home, use_home, marker):
    use_home("carried/reverie")
    reverie.open().close()
    assert "inside the synced directory" in cli("sync", "init", home / "carried", error=InvalidInput)
    (home / "carried" / marker).touch()
    assert "inside the synced directory" in cli("sync", "init", home / "elsewhere", error=InvalidInput)
    assert [check.name for check in doctor.diagnose_installation().checks if check.state == "failed"] == ["sync"]
