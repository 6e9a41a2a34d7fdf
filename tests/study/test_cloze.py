import pytest

from reverie.study.cloze import render_cloze


@pytest.mark.parametrize("answer", [r"x^{\frac{a}{b}}", "{'a': {'b': 1}}", "if (x) {", "a } b"])
def test_render_cloze_with_braces_hides_exactly_the_answer(answer):
    text = "Use {{c1::" + answer + "}} here"
    assert render_cloze(text, 1, reveal=False) == "Use [...] here"
    assert render_cloze(text, 1, reveal=True) == f"Use [{answer}] here"


def test_import_cloze_in_second_field_hides_its_answer(vault, tmp_path):
    path = tmp_path / "deck.txt"
    path.write_text("#separator:tab\nnote-7\tWater boils at {{c1::100}} degrees\n", encoding="utf-8")
    vault.study.import_file(path)
    assert [card.front for card in vault.study.search()] == ["Water boils at [...] degrees"]
