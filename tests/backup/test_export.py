import pytest

from reverie import Anchor, InvalidInput, Message
from reverie.storage import ledger
from tests.support.governance import SECRET_TEXT, START_TIME, dump_portable_rows, insert_memory, insert_message


def test_import_export_round_trip_preserves_all_rows(vault, sample_ids, other_vault, tmp_path):
    exported = vault.export(export_path := tmp_path / "all.jsonl")
    imported = other_vault.import_export(export_path)
    assert imported.messages == exported.messages == 1
    assert imported.memories == exported.memories == 8
    assert dump_portable_rows(other_vault) == dump_portable_rows(vault)
    assert other_vault.pending() == vault.pending()
    assert other_vault.history(sample_ids.tea) == vault.history(sample_ids.tea)
    assert [hit.id for hit in other_vault.recall("drink", mode="fast")] == [sample_ids.tea]
    assert other_vault.ingest([Message("erased", "s1", START_TIME, "user", "Zanzibar")]).added == 0
    assert other_vault.verify(deep=True).ok
    assert other_vault.log(1)[0].action == "import"
    head_seq = ledger.get_head_seq(other_vault.store)
    assert other_vault.import_export(export_path).memories == 0
    assert ledger.get_head_seq(other_vault.store) == head_seq


def test_import_later_export_extends_history_without_overwriting(vault, other_vault, tmp_path):
    extended_id, diverged_id = insert_memory(vault, "First"), insert_memory(vault, "Second")
    other_vault.import_export(vault.export(tmp_path / "1.jsonl").path)
    vault.edit(extended_id, "First, reworded")
    vault.edit(diverged_id, "Second, there")
    other_vault.edit(diverged_id, "Second, here")
    assert other_vault.import_export(vault.export(tmp_path / "2.jsonl").path).diverged == 1
    assert "both vaults" in other_vault.import_path(tmp_path / "2.jsonl").problems[0].reason
    assert other_vault.get(extended_id).text == "First, reworded"
    assert other_vault.get(diverged_id).text == "Second, here"
    assert other_vault.verify().ok


def test_import_recognizes_message_stored_under_another_id(vault, other_vault, tmp_path):
    texts = "I like tea", SECRET_TEXT
    retained_message_id, erased_message_id = (insert_message(other_vault, text, ref=text[:3]) for text in texts)
    exported_message_ids = [insert_message(vault, text, ref=text[:3]) for text in texts]
    tea_id, secret_id = (insert_memory(vault, f"Memory {id}", Anchor(id)) for id in exported_message_ids)
    other_vault.forget(erased_message_id)
    assert other_vault.import_export(vault.export(tmp_path / "all.jsonl").path).messages == 0
    assert other_vault.get(tea_id).anchors[0].record == retained_message_id
    assert other_vault.get(secret_id) is None


@pytest.mark.usefixtures("sample_ids")
@pytest.mark.parametrize(
    ("corrupt", "error_pattern"),
    [
        (lambda text: text[: text.rindex('{"row": "end"')], "truncated"),
        (lambda text: text[: len(text) // 2], r"line \d+"),
        (lambda text: text + text, "'end'"),
        (lambda text: text.replace('"version": 1', '"version": 2', 1), "version 2"),
        (lambda text: text.replace('"kind":"rule"', '"kind":"law"'), 'kind .*"law"'),
        (lambda text: text.replace('"confidence":1.0', '"confidence":7'), "confidence .*7"),
        (lambda text: text.replace('"turn":0', '"turn":"0"'), 'turn .*"0"'),
        (lambda text: text.replace("+08:00", ""), "time zone"),
        (lambda text: text.replace('"role":"user",', ""), "'role'"),
        (lambda text: text.replace('"id":"t', '"id":"my secret t'), "message id"),
        (lambda text: text.replace('"version":2', '"version":5'), "(?i)version 5"),
        (lambda text: text.replace('"text":"Use pnpm"', '"text":" "'), 'text .*" "'),
        (lambda text: "[]", "'format'"),
    ],
)
def test_import_corrupt_export_writes_nothing(vault, other_vault, tmp_path, corrupt, error_pattern):
    export_path = vault.export(tmp_path / "all.jsonl").path
    export_path.write_text(corrupt(export_path.read_text(encoding="utf-8")), encoding="utf-8")
    with pytest.raises(InvalidInput, match=error_pattern):
        other_vault.import_export(export_path)
    assert ledger.get_head_seq(other_vault.store) == 0


@pytest.mark.usefixtures("sample_ids")
def test_import_export_with_bom_and_crlf_preserves_all_rows(vault, other_vault, tmp_path):
    export_path = vault.export(tmp_path / "all.jsonl").path
    export_path.write_bytes(b"\xef\xbb\xbf" + export_path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    other_vault.import_export(export_path)
    assert dump_portable_rows(other_vault) == dump_portable_rows(vault)


@pytest.mark.usefixtures("sample_ids")
def test_export_markdown_writes_all_content_inside_output_directory(vault, tmp_path):
    vault.export(output_directory := tmp_path / "pages", markdown=True)
    assert list(tmp_path.iterdir()) == [output_directory]
    markdown = "".join(path.read_text(encoding="utf-8") for path in output_directory.rglob("*.md"))
    for expected in SECRET_TEXT, "> # 我住在杭州", "Earlier: Likes tea", "## Superseded", "“I like tea”", "Use pnpm":
        assert expected in markdown
    index = (output_directory / "README.md").read_text(encoding="utf-8")
    page_paths = [path.relative_to(output_directory).as_posix() for path in output_directory.glob("*/*.md")]
    assert len(page_paths) == 3
    assert all(f"({path})" in index for path in page_paths)
