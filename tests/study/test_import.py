import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reverie import InvalidInput
from reverie.study.parsers.markdown import parse_markdown
from reverie.study.parsers.table import TableOptions, parse_table


def list_question_answer_pairs(study):
    return [(card.question, card.answer) for card in study.search()]


def test_import_markdown_sample_creates_cards_and_concepts(study, samples_directory, now):
    result = study.import_file(samples_directory / "rust.md")
    assert result.added == 4
    (warning,) = result.warnings
    assert warning.endswith(": line 3.")
    code = study.get(1)
    assert code.question.endswith("```rust\n# not a heading\nlet a = &mut v; let b = &mut v;\n```")
    assert code.answer == "Two mutable borrows of `v`.\n\nOnly one may live at a time."
    assert code.concept == "Borrowing"
    assert code.tags == ["compiler", "errors"]
    assert study.get(3).front == "A reference must not outlive its [what it points to]."
    assert study.next_card(now=now).answer == "`std::mem::drop`"
    borrowing = study.concept("Borrowing")
    assert borrowing.prerequisites == ["Ownership"]
    assert borrowing.part_of == ["Rust"]
    assert borrowing.aliases == ["borrow checker", "借用"]
    assert study.concept("Rust").cards == 5


@pytest.mark.parametrize(
    "text",
    [
        "Q: one\nA: 1\nQ: two\nA: 2",
        "Q: one\nA: 1\n---\nQ: two\n\nA: 2\n***\nprose",
        "**Q:** one  \n**A:** 1\n\n- **Question**: two\n  - **Answer**: 2\n",
        "| Front | Back |\n|---|---|\n| one | 1 |\n| | |\n| two | 2 |\n\n| Day | Hours |\n|-|-|\n| Mon | 2 |",
        "问：one\n答：1\n\n1. two :: 2",
        "---\ntags: notes\n---\nDeck\n====\none :: 1\n\nUse `a :: b` and std::move.\n\n## Q: two\nA:\n2\n",
    ],
)
def test_import_markdown_variants_give_same_cards(study, import_content, text):
    import_content(text, "notes.md")
    assert list_question_answer_pairs(study) == [("one", "1"), ("two", "2")]


@pytest.mark.parametrize(
    "text",
    [
        "one,1\ntwo,2",
        "one;1\r\ntwo;2\r\n;\r\n",
        "\ufeffFront\tBack\none\t1\n\n\ntwo\t2\n",
        "sep=;\nQuestion;Answer\none;1\ntwo;2\n",
        "My cards,,\n,,\n,Answer ,QUESTION\n,1,one\n,2,two\n",
        'term, definition, seen\n"one", "1", no\ntwo, 2, yes\n',
        "text,question,answer\nchapter 1,one,1\nchapter 2,two,2\n",
        "问题,答案\rone,1\r问题,答案\rtwo,2\r",
        "#separator:Pipe\n#html:true\n#columns:Back|Front\n<b>1</b>|one&nbsp;\n2|<div>two</div>\n",
    ],
)
def test_import_table_variants_give_same_cards(study, import_content, text):
    import_content(text)
    assert list_question_answer_pairs(study) == [("one", "1"), ("two", "2")]


def test_import_question_heading_with_answer_creates_card(study, import_content):
    import_content(
        "# Git\n## What is HEAD?\n\nA pointer.\nRelated: refs\n## Why?\nA: So\n## Any more?\nyes :: no\n", "notes.md"
    )
    assert list_question_answer_pairs(study) == [
        ("What is HEAD?", "A pointer.\nRelated: refs"),
        ("Why?", "So"),
        ("yes", "no"),
    ]
    assert [card.concept for card in study.search()] == ["Git", "Git", "Any more?"]


def test_import_bom_and_crlf_preserves_text(study, import_content):
    import_content('\ufeffq,a\r\nĐà Nẵng 東京 🎉,"x\r\ny"\r\n')
    assert list_question_answer_pairs(study) == [("Đà Nẵng 東京 🎉", "x\ny")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'q,a\n"one\nmore",1\ntwo,\n', "line 4: 'two' has no answer"),
        ("a.csv", "q,a\none,1\ntwo,2, or so\n", "line 3: Column 3"),
        ("a.csv", "one,1\ntwo,2, or so\n", "line 2: Column 3"),
        ("a.csv", 'q,a\none,1\n"two,2\nthree,3\n', "line 3: A quoted cell"),
        ("a.csv", "one,1;x\ntwo,2;y\n", "--separator"),
        ("a.csv", "q,a\ncafé,1\n".encode("cp1252"), "line 2: .*not UTF-8"),
        ("a.csv", "q,a\none,1\n".encode("utf-16-le"), "UTF-16"),
        ("a.csv", "q,a\n", "no cards"),
        ("a.csv", "q,a,guid\none,1,x\ntwo,2,x\n", "line 3: An earlier row has the same GUID"),
        ("a.txt", "#separator:tab\n#html:false\none\t1\n{{c1::two\t\n", "line 4: The cloze deletion c1 is not closed"),
        ("a.md", "one :: 1\n\nQ: two\n\nQ: three\nA: 3", "line 3: 'two' has no answer"),
        ("a.md", "one :: 1\n\nA: 2", "line 3: .*no question"),
        ("a.md", "Q: one\nA: 1\n```\nQ: two\nA: 2\n", "line 3: .*code block"),
        ("a.md", "# A\nRequires: B\none :: 1\n# B\nRequires: A\n", "cycle of prerequisites: .*line 5"),
        ("a.json", '{"format": "reverie-study", "version": 1, "concepts": [], "notes": [{}]}', "note 1: The field"),
        ("a.json", '{"format": "reverie-study", "version": 2}', "upgrade"),
        ("a.xlsx", b"PK", "save as CSV"),
    ],
)
def test_import_invalid_file_reports_cause_and_stores_nothing(study, import_content, name, content, message):
    with pytest.raises(InvalidInput, match=message):
        import_content(content, name)
    assert study.search() == study.concepts() == []


def test_import_table_options_override_detection(study, import_content):
    import_content(
        "Nr:Deutsch:English\n7:Hund:dog\n",
        columns=["-", "answer", "question"],
        separator=":",
        header=True,
        concept="De",
    )
    assert list_question_answer_pairs(study) == [("dog", "Hund")]
    assert study.get(1).concept == "De"


@pytest.mark.parametrize("name", ["rust.md", "cards.csv"])
def test_reimport_same_content_changes_nothing(study, samples_directory, import_content, name):
    first, original_cards = study.import_file(samples_directory / name), study.search()
    second = import_content((samples_directory / name).read_bytes(), f"copy of {name}")
    assert second.added == 0
    assert second.updated == 0
    assert second.unchanged == first.added
    assert study.search() == original_cards


def test_reimport_edited_row_updates_existing_card(study, import_content, now):
    import_content("q,a,topic\nbank,河岸,Words\nbank,银行,Words\npi,3,Maths\ne,2.72,Maths\n")
    study.review(3, "easy", now=now)
    result = import_content("q,a,topic\nbank,岸,Words\nbank,银行,Words\npi,3.14,Maths\ne,2.72,Constants\n")
    assert result.added == 0
    assert result.updated == 3
    assert result.unchanged == 1
    assert list_question_answer_pairs(study) == [("bank", "岸"), ("bank", "银行"), ("pi", "3.14"), ("e", "2.72")]
    assert study.get(3).state == "review"
    assert study.get(4).concept == "Constants"


def test_reimport_preserves_local_edits_and_other_files(study, import_content):
    import_content("bank,Bank\n", "german.csv")
    import_content("bank,banque\n", "french.csv")
    study.edit(1, question="the bank", answer="die Bank")
    assert import_content("bank,Bank\n", "german.csv").unchanged == 1
    assert list_question_answer_pairs(study) == [("the bank", "die Bank"), ("bank", "banque")]


def test_import_large_file_stores_every_row(study, import_content):
    assert import_content("".join(f"q{index},a{index}\n" for index in range(10_050))).added == 10_050
    study.edit(10_050, answer="quillmarsh")
    assert study.progress().cards == 10_050
    assert [card.question for card in study.search("quillmarsh")] == ["q10049"]


CELLS = st.text("ab ,;|\t\"'\n#=东", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_parse_table_round_trips_csv_writer_output(rows, separator):
    csv.writer(file := io.StringIO(), delimiter=separator).writerows([("Question", "Answer"), *rows])
    assert [(note.question, note.answer) for note in parse_table(file.getvalue(), TableOptions()).notes] == rows


FRAGMENTS = [
    "Q: ",
    "A: ",
    "# ",
    "\n",
    "\n\n",
    " :: ",
    "x",
    "```",
    "---",
    "{{c1::x}}",
    "Tags: ",
    "Requires: ",
    "- ",
    "> ",
]
FRAGMENTS += [",", "\t", '"', "#tags column:", "2", "#html:true\n", "<", "front", "back", "?", "|q|a|\n|-|-|\n", "|"]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join))
def test_parse_arbitrary_text_returns_located_notes_or_raises(text):
    for parse in parse_markdown, lambda text: parse_table(text, TableOptions()):
        try:
            notes = parse(text).notes
        except InvalidInput:
            continue
        assert all(0 < int(note.source_location.removeprefix("line ")) <= text.count("\n") + 1 for note in notes)


def test_import_header_without_question_is_skipped(study, tmp_path):
    (file := tmp_path / "terms.csv").write_text("Concept,Definition\nWAL,Write-ahead log\n", encoding="utf-8")
    (warning,) = study.import_file(file).warnings
    assert "names no question" in warning
    assert list_question_answer_pairs(study) == [("WAL", "Write-ahead log")]
