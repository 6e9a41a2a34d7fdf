import pytest
import yaml

from benchmarks.dream_factories import add_message
from reverie import NotAllowed
from tests.support.dream import AGENT


def test_learned_skill_is_retrieved_counted_exported_and_erased(vault, tmp_path):
    success_id = add_message(vault, "$ make build\n$ make sign", "tool", event="success")
    text = "Release a signed build: when cutting a version\n1. Run make build.\n2. Run make sign."
    run = vault.dream([{"kind": "skill", "text": text, "confidence": 0.8, "anchors": [(success_id, "make sign")]}])
    assert vault.export_skills(tmp_path, "shop").written == []
    skill = vault.approve(run.proposed[0].id).memory
    assert vault.context("release a signed build", "shop").ids == [skill.id]
    vault.acting_as(AGENT).feedback("helpful", skill.id)
    vault.feedback("harmful", skill.id)
    (path,) = vault.export_skills(tmp_path, "shop").written
    _, front_matter, body = path.read_text(encoding="utf-8").split("---\n")
    assert yaml.safe_load(front_matter) == {
        "name": path.parent.name,
        "description": "Release a signed build: when cutting a version",
        "metadata": {"memory": skill.id, "successes": "1", "failures": "1"},
    }
    assert body == "\n1. Run make build.\n2. Run make sign.\n"
    vault.forget(skill.id)
    assert list(tmp_path.iterdir()) == []


def test_export_skills_allows_code_and_skips_foreign_files(vault, tmp_path):
    vault.add_skill("Wipe the cache", "```sh\nrm -r .cache\n```", "../wipe")
    vault.add_skill("Deploy the shop", "Push.", "deploy")
    foreign_path = tmp_path / "deploy" / "SKILL.md"
    foreign_path.parent.mkdir()
    foreign_path.write_text("mine", encoding="utf-8")
    result = vault.export_skills(tmp_path)
    assert result.written == [tmp_path / "wipe" / "SKILL.md"]
    assert result.skipped == [foreign_path]
    assert foreign_path.read_text(encoding="utf-8") == "mine"
    with pytest.raises(NotAllowed):
        vault.acting_as(AGENT).add_skill("Anything", "Code")
