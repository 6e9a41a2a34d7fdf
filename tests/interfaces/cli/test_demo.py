import os

import pytest

from reverie import Settings
from reverie.inference import loader


def test_demo_prints_each_result_and_leaves_no_state(cli, home):
    if not loader.load_embedder_if_available(Settings()):
        pytest.skip("needs the embedding model")
    original_environment = dict(os.environ)
    outputs = {section.split("\n")[0]: section for section in cli("demo", "--json")["story"].split("$ reverie ")}
    assert "搜索页面" in outputs["recall 'why was search slow on phones?' -n 1"]
    assert "48 hours" in outputs["recall '购物车保留多久？' -n 1"]
    assert "Nothing found" in outputs["recall 'who painted the Mona Lisa?'"]
    hook_outputs = outputs[next(name for name in outputs if name.startswith("edit "))].split("$ reverie-hook")
    assert "lways use uv" in hook_outputs[1]
    assert "ever push straight to main" in hook_outputs[2]
    assert "Intact" in outputs["verify"]
    assert "hunter2" not in "".join(outputs.values())
    assert dict(os.environ) == original_environment
    assert list(home.iterdir()) == []
