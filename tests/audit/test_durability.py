import subprocess
import sys

import pytest

from tests.audit import durability
from tests.support.governance import find_files_containing

WRITER_SCRIPT = """
import sys, reverie
from datetime import UTC, datetime
name = sys.argv[1]
with reverie.open() as vault:
    for index in range(8):
        text = f"Turn {index} of writer{name}"
        vault.ingest([reverie.Message(f"{name}-{index}", name, datetime.now(UTC), "user", text)])
        memory = vault.remember(f"Service w{name}n{index} exists", scope=f"{name}-{index}").memory
        hits = vault.recall(f"w{name}n{index}", memory.scope, mode="fast", tier="memory")
        assert [hit.id for hit in hits] == [memory.id]
    assert vault.forget(vault.remember(f"The password hint is zqhint{name}z", scope=name).memory.id).erased
    assert vault.verify().ok
"""


def test_write_with_random_kills_keeps_acknowledged_data():
    counts = durability.run_kill_trials(8, seed=7)
    assert counts.keys() >= {"ingested", "remembered", "forgot", "creating"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
def test_write_on_full_disk_keeps_acknowledged_data():
    assert durability.run_full_disk_trial(900_000)["ingested"]


def test_write_from_eight_processes_produces_one_valid_ledger(vault):
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, str(index)], stderr=subprocess.PIPE)
        for index in range(8)
    ]
    assert [(writer.communicate()[1], writer.returncode) for writer in writers] == [(b"", 0)] * 8
    assert vault.status().messages == 64
    assert vault.status().memories == 64
    assert vault.verify(deep=True).ok
    assert all(vault.check_receipt(receipt["id"]).signed["key"] == receipt["key"] for receipt in vault.receipts())
    assert len({receipt["key"] for receipt in vault.receipts()}) == 1
    vault.forget(matching="zqhint")  # completes any purge that another process's read blocked
    assert not find_files_containing("zqhint")
