import pytest

from reverie import maintenance
from reverie.importers import statements
from reverie.storage import memories


@pytest.fixture
def list_rules(vault):
    return lambda: sorted(memory.text for memory in memories.list_memories(vault.store))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("# CLAUDE.md\n## Git\n### Don't\n- Rebase main", ["Git › Don't: Rebase main"]),
        ("## ❌\n- Inline styles\n## ✅\n- CSS modules", ["✅: CSS modules", "❌: Inline styles"]),
        ("**禁止**\n\n直接修改生产库", ["禁止: 直接修改生产库"]),
        ("Avoid all of these\n- Globals", ["Avoid all of these Globals"]),
        ("These are banned.\n- Globals", ["These are banned.", "These are banned. Globals"]),
        ("- In tests only:\n  - Mock the clock\n- Log errors", ["In tests only:\n- Mock the clock", "Log errors"]),
        ("## No emojis\n## Notes\n## Git\nSign commits", ["Git: Sign commits", "No emojis"]),
        ("<never>\n\n- Skip hooks\n\n</never>", ["<never> Skip hooks"]),
        ("- Run git branch -d\n- Run git branch -D", ["Run git branch -D", "Run git branch -d"]),
        ("Ask @maria about @types/node", ["Ask @maria about @types/node"]),
    ],
)
def test_import_rule_keeps_its_context(vault, write_file, list_rules, content, expected):
    assert vault.import_path(write_file("shop/CLAUDE.md", content)).problems == []
    assert list_rules() == expected


def test_import_rule_after_long_paragraph_keeps_last_sentence(vault, write_file, list_rules):
    vault.import_path(write_file("shop/CLAUDE.md", "We had outages. " * 20 + "So never do this:\n- Drop a table"))
    assert "So never do this: Drop a table" in list_rules()


@pytest.mark.parametrize(
    ("name", "front_matter", "expected_paths"),
    [
        (".claude/rules/a.md", "paths:\n  - '**/*.go'", ["**/*.go"]),
        (".claude/rules/a.md", "paths:\n  - **/*.go\n  - go.mod", ["**/*.go", "go.mod"]),
        (
            ".cursor/rules/a.mdc",
            "description:\nglobs: *.{ts,tsx}, lib/**\nalwaysApply: false",
            ["*.{ts,tsx}", "lib/**"],
        ),
        (".cursor/rules/a.mdc", "globs: *.ts\nalwaysApply: true", []),
        ("api/AGENTS.md", "author: me", ["api/**"]),
    ],
)
def test_import_rule_keeps_its_paths(vault, write_file, home, name, front_matter, expected_paths):
    write_file("shop/.git/HEAD", "ref: refs/heads/main")
    write_file(f"shop/{name}", f"---\n{front_matter}\n---\n- Indent with tabs")
    vault.import_path(home / "shop")
    (rule,) = memories.list_memories(vault.store)
    assert rule.detail.get("paths", []) == expected_paths
    assert all(glob in rule.text for glob in expected_paths)


def test_import_follows_includes_once_and_retires_removed_ones(vault, write_file, list_rules, home):
    path = write_file("shop/CLAUDE.md", "## Never\n@docs/banned.md\n\n`@docs/other.md`\n")
    write_file("shop/docs/banned.md", "- Use eval\n\n@../CLAUDE.md")
    assert vault.import_path(home / "shop").messages == 0
    assert list_rules() == ["Never: Use eval", "Never: `@docs/other.md`"]
    path.write_text("", encoding="utf-8")
    vault.import_path(path)
    assert list_rules() == []


def test_import_include_of_agents_file_stores_each_rule_once(vault, write_file, list_rules):
    write_file("shop/AGENTS.md", "- Branch first")
    vault.import_path(write_file("shop/CLAUDE.md", "@AGENTS.md"))
    assert list_rules() == ["Branch first"]


@pytest.mark.parametrize("reference", ["~/diary.md", "missing.md", "package.json"])
def test_import_unusable_include_is_reported(vault, write_file, list_rules, reference):
    write_file("diary.md", "- A private entry")
    write_file("shop/package.json", "{}")
    (problem,) = vault.import_path(write_file("shop/CLAUDE.md", f"@{reference}")).problems
    assert reference in problem.reason
    assert list_rules() == []


def test_import_follows_links_except_out_of_a_repository(vault, write_file, list_rules, home):
    write_file("shop/.git/HEAD", "ref: refs/heads/main")
    (home / "shop/.claude/rules").mkdir(parents=True)
    (home / "shop/.claude/rules/team").symlink_to(write_file("team/a.md", "- Pin images").parent)
    (home / "shop/docs").symlink_to(write_file("diary/a.md", "A private entry").parent)
    (home / "shop/loop").symlink_to(home / "shop")
    report = vault.import_path(home / "shop")
    assert list_rules() == ["Pin images"]
    assert (report.messages, len(report.problems)) == (0, 1)


def test_maintenance_follows_edited_and_deleted_rule_files(vault, write_file, list_rules, home):
    deleted_path = write_file("shop/.claude/rules/git.md", "- Push often\n- Sign commits")
    write_file("shop/CLAUDE.md", "- Use npm")
    vault.import_path(home / "shop")
    vault.approve(next(memory.id for memory in memories.list_memories(vault.store) if "Sign" in memory.text))
    deleted_path.unlink()
    write_file("shop/CLAUDE.md", "- Write tests first")
    maintenance.refresh_rule_files(maintenance.MaintenanceRun(vault))
    assert list_rules() == ["Sign commits", "Write tests first"]


def test_import_rules_tracked_by_format_1_adds_headings_in_place(vault, write_file, list_rules, monkeypatch):
    path = write_file("shop/CLAUDE.md", "## Never\n- Push to main\n- Mention Quillmarsh")
    build_memory = statements._build_memory
    with monkeypatch.context() as patch:
        patch.setattr(statements, "_hash_statement", statements._hash_format_1_statement)
        patch.setattr(
            statements,
            "_build_memory",
            lambda job, file, item, files: build_memory(job, file, item._replace(text=item.format_1_text), files),
        )
        vault.import_path(path)
    vault.forget(matching="Quillmarsh")
    (rule,) = memories.list_memories(vault.store)
    vault.approve(rule.id)
    vault.import_path(path)
    assert list_rules() == ["Never: Push to main"]
    assert vault.get(rule.id).confirmed


@pytest.mark.parametrize("is_by_id", [True, False])
def test_import_erased_rule_under_another_heading_stays_erased(vault, write_file, list_rules, is_by_id):
    rule = "Send the drafts to the Quillmarsh office"
    vault.import_path(write_file("shop/CLAUDE.md", f"## Billing and invoices\n- {rule}"))
    vault.forget(memories.list_memories(vault.store)[0].id) if is_by_id else vault.forget(matching="Quillmarsh")
    vault.import_path(write_file("shop/AGENTS.md", f"## Mail\n- {rule}\n## Billing and invoices\n- Round up"))
    assert list_rules() == ["Billing and invoices: Round up"]


@pytest.fixture(params=["recorded start", "earlier release"])
def import_rules(request, vault, write_file):
    """Import a rule file, in the second case without "item_start"."""
    build_memory = statements._build_memory

    def build_earlier_memory(*arguments):
        memory = build_memory(*arguments)
        del memory.detail["item_start"]
        return memory

    def import_file(content):
        with pytest.MonkeyPatch.context() as patch:
            if request.param == "earlier release":
                patch.setattr(statements, "_build_memory", build_earlier_memory)
            vault.import_path(write_file("shop/CLAUDE.md", content))
        return {memory.text: memory.id for memory in memories.list_memories(vault.store)}

    return import_file


def test_forget_rule_under_heading_with_colon_blocks_only_its_item(vault, write_file, import_rules, list_rules):
    heading, rule = "Step 2: prepare the quarterly billing and the customer invoices", "Mail Quillmarsh the drafts"
    ids_by_text = import_rules(f"## {heading}\n- {rule}\n- Round up")
    vault.forget(ids_by_text[f"{heading}: {rule}"])
    vault.import_path(write_file("shop/AGENTS.md", f"## Mail\n- {rule}\n## {heading}\n- Use euros"))
    assert list_rules() == [f"{heading}: Round up", f"{heading}: Use euros"]


@pytest.mark.parametrize("heading", ["", "## Mail\n"])
def test_forget_rule_with_colon_in_item_blocks_whole_item(vault, write_file, import_rules, list_rules, heading):
    rule = "Send every draft to the Quillmarsh office: by post"
    (id,) = import_rules(f"{heading}- {rule}").values()
    vault.forget(id)
    vault.import_path(write_file("shop/AGENTS.md", f"## Paper\n- {rule}\n- Print on both sides"))
    assert list_rules() == ["Paper: Print on both sides"]


def test_forget_edited_rule_blocks_both_texts(vault, write_file, import_rules, list_rules):
    old_rule, new_rule = "Mail Quillmarsh the drafts", "Fax Thornbury the invoices"
    (id,) = import_rules(f"## Billing and invoices\n- {old_rule}").values()
    vault.forget(vault.edit(id, new_rule).id)
    vault.import_path(write_file("shop/AGENTS.md", f"## Paper\n- {old_rule}\n- {new_rule}\n- Print on both sides"))
    assert list_rules() == ["Paper: Print on both sides"]


def test_import_rule_files_of_one_project_flags_only_certain_conflicts(vault, write_file, home):
    write_file("shop/.claude/rules/a.md", "- We use Redis for sessions\n- Squash commits before merging")
    write_file("shop/.claude/rules/b.md", "- We now use Redis for rate limiting\n- Don't squash commits before merging")
    vault.import_path(home / "shop")
    (conflict,) = vault.conflicts()
    assert "quash" in conflict.new_memory.text
