"""The verifier in docs/ledger.md shares no code with Reverie, and must agree with `verify`."""

import json
import re
import subprocess
import sys
from pathlib import Path

from reverie import Anchor
from tests.support.governance import execute_sql, insert_memory, insert_message

LEDGER_DOC_PATH = Path(__file__).resolve().parents[2] / "docs" / "ledger.md"
SPECIAL_CHARACTERS = 'Quotes " \\ / tabs\t\r\n\b\f \x01\x1f\x7f \u2028 Đà Nẵng 東京 🎉'


def test_documented_verifier_agrees_with_verify(vault, tmp_path):
    (script,) = re.findall(r"```python\n(.*?)```", LEDGER_DOC_PATH.read_text(encoding="utf-8"), re.DOTALL)
    assert not re.search("(import|from) reverie", script)
    message_id = insert_message(vault, f"{SPECIAL_CHARACTERS}. The door code is 4711.", speaker="Ána")
    detail = {"when": SPECIAL_CHARACTERS, "n": 1.5}
    vault.edit(insert_memory(vault, SPECIAL_CHARACTERS, Anchor(message_id, "Đà Nẵng"), detail=detail), "Reworded")
    receipt = vault.forget(insert_memory(vault, "Door code 4711", Anchor(message_id, "door code is 4711")))
    vault.checkpoint(checkpoint_path := tmp_path / "checkpoint.json")
    receipt_path = tmp_path / "receipt.json"
    receipt_path.write_text(json.dumps(receipt.signed), encoding="utf-8")
    command = [sys.executable, "-c", script, vault.path, checkpoint_path, receipt_path]

    assert vault.verify(checkpoint_path).ok
    assert subprocess.check_output(command, text=True) == "intact\n"

    execute_sql(vault.path, "UPDATE records SET speaker = 'Bo' WHERE id = ?", [message_id])
    assert message_id in subprocess.run(command, capture_output=True, text=True).stderr
    assert [problem.id for problem in vault.verify().problems] == [message_id]
