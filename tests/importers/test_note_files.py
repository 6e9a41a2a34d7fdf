import pytest

from reverie import TooLarge
from reverie.importers.markdown import split_front_matter


@pytest.fixture
def recall_texts(vault):
    return lambda query: [hit.text for hit in vault.recall(query, mode="fast", floor=False)]


def test_import_note_keeps_title_headings_and_properties(vault, write_file, list_texts):
    content = "---\ntitle: Lease\nlandlord: Okoro\n---\n# Flat\n## Rent\nDue monthly.\n## Pets are allowed\n"
    vault.import_path(write_file("notes/home.md", content))
    assert list_texts() == [
        "home › Lease\ntitle: Lease\nlandlord: Okoro",
        "home › Lease › Flat › Rent\nDue monthly.",
        "home › Lease › Flat\nPets are allowed",
    ]


def test_reimport_note_recalls_only_current_passages(vault, write_file, recall_texts):
    for heading, code in ("Gate", 11), ("Gate", 22), ("Gate", 11), ("Door", 11):
        vault.import_path(write_file("notes/home.md", f"# {heading}\n## Entry\nThe entry number is {code}."))
        assert recall_texts("entry number") == [f"home › {heading} › Entry\nThe entry number is {code}."]


def test_import_renamed_note_replaces_original_but_copy_does_not(vault, write_file, recall_texts):
    path = write_file("notes/a.md", "The boiler is serviced in May.")
    vault.import_path(path)
    vault.import_path(path.rename(path.with_name("b.md")))
    assert recall_texts("boiler") == ["b\nThe boiler is serviced in May."]
    vault.import_path(write_file("notes/c.md", "The boiler is serviced in May."))
    assert len(recall_texts("boiler")) == 2


def test_import_unclosed_private_tag_is_reported(vault, write_file, list_texts):
    (problem,) = vault.import_path(write_file("notes/a.md", "Public.\n\n<private>\nHidden.")).problems
    assert problem.line == 3
    assert list_texts() == ["a\nPublic."]


def test_split_front_matter_does_not_expand_aliases():
    assert split_front_matter("---\na: &a [x, x]\nb: [*a, *a]\n---\n")[0].values["b"] == "[*a, *a]"


def test_split_front_matter_past_limit_raises_too_large():
    with pytest.raises(TooLarge):
        split_front_matter(f"---\na: {'x' * 70_000}\n---\n")
