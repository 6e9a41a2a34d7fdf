"""Commands for rules and skills."""

from pathlib import Path
from typing import Annotated

import typer

from reverie import guidance
from reverie.interfaces.cli import console
from reverie.interfaces.cli.console import (
    AllScopes,
    Global,
    Scope,
    emit_json,
    open_vault,
    print_line,
    resolve_scope_option,
)
from reverie.interfaces.formatting import format_count

app = typer.Typer()
rules_app, skills_app = (typer.Typer(invoke_without_command=True) for _ in range(2))
app.add_typer(rules_app, name="rules")
app.add_typer(skills_app, name="skills")

_REMEDY_HINTS = {
    "trigger": "Serve it at the moment of action: reverie edit {id} --command PREFIX, or --path GLOB",
    "enforce": "Deny the tool calls that match its triggers: reverie edit {id} --enforce",
    "reword": "It is enforced already, so check its triggers or reword it: reverie edit {id} TEXT",
}


@rules_app.callback()
def list_rules(
    context: typer.Context, scope: Scope = None, everywhere: Global = False, all_scopes: AllScopes = False
) -> None:
    """List the rules, with how often you said each before approval and after."""
    if context.invoked_subcommand:
        return
    with open_vault() as vault:
        rule_statistics = vault.rules(resolve_scope_option(vault, scope, everywhere), all_scopes=all_scopes)
    if emit_json(rule_statistics):
        return
    for statistics in rule_statistics:
        console.print_record(statistics.memory)
        counts = (
            f"  said {format_count(statistics.said_before, 'time')} before approval and {statistics.said_after} after; "
            f"{format_count(statistics.memory.votes, 'vote')}, served {format_count(statistics.served, 'time')}"
        )
        print_line((counts, "dim"))
        if statistics.not_working:
            times = format_count(statistics.repeated, "time")
            print_line((f"  Not working: you repeated it {times} after it was served.", "yellow"))
        if statistics.remedy:
            print_line(("  " + _REMEDY_HINTS[statistics.remedy].format(id=statistics.memory.id), "yellow"))
    if not rule_statistics:
        print_line("No rules yet; `reverie dream` proposes them, and `reverie remember --kind rule` adds one.")


@rules_app.command("sync")
def sync_rules(scope: Scope = None, everywhere: Global = False) -> None:
    """Write the approved rules to generated Markdown files: this project's, and the global one."""
    with open_vault() as vault:
        rule_files = [
            vault.sync_rules(name) for name in dict.fromkeys([resolve_scope_option(vault, scope, everywhere), None])
        ]
    if emit_json(rule_files):
        return
    for file in rule_files:
        print_line(f"Wrote {format_count(file.rules, 'rule')} ({file.scope or 'global'}) to {file.path}")
        for name, line in file.include.items() if file.created else ():
            print_line((f"  To include it, add to {'the project' if file.scope else 'your own'} {name}: ", "dim"), line)


@rules_app.command("diff")
def print_rules_patch(
    file: Annotated[Path | None, typer.Argument(help="By default CLAUDE.md if it is here, else AGENTS.md.")] = None,
    scope: Scope = None,
    everywhere: Global = False,
) -> None:
    """Print a patch that puts the approved rules inline; apply it with `git apply`."""
    file = file or Path("CLAUDE.md" if Path("CLAUDE.md").exists() else "AGENTS.md")
    with open_vault() as vault:
        patch = vault.rules_diff(file, resolve_scope_option(vault, scope, everywhere))
    if emit_json({"file": file, "patch": patch}):
        return
    if patch:
        typer.echo(patch.encode("utf-8"), nl=False)
    else:
        print_line(f"{file} is up to date.", err=True)


@skills_app.callback()
def list_skills(
    context: typer.Context, scope: Scope = None, everywhere: Global = False, all_scopes: AllScopes = False
) -> None:
    """List the skills, with their successes and failures."""
    if context.invoked_subcommand:
        return
    with open_vault() as vault:
        skills = vault.skills(resolve_scope_option(vault, scope, everywhere), all_scopes=all_scopes)
    if not emit_json(skills):
        for skill in skills:
            print_line((skill.name, "bold"), f"  worked {skill.successes}, failed {skill.failures}")
            console.print_record(skill.memory, indent="  ")
        if not skills:
            print_line("No skills yet; a dream proposes them, and `reverie skills add SKILL.md` adds one.")


@skills_app.command("add")
def add_skill(
    file: Annotated[str, typer.Argument(help="A SKILL.md; - is stdin.")],
    scope: Scope = None,
    everywhere: Global = False,
) -> None:
    """Add a skill of your own. It may contain code, which Reverie never runs."""
    description, steps, name = guidance.skills.parse_skill_file(console.read_text(file).replace("\r\n", "\n"))
    with open_vault() as vault:
        memory = vault.add_skill(
            description, steps, name, scope=resolve_scope_option(vault, scope, everywhere, is_write=True)
        )
    if not emit_json(memory):
        console.print_record(memory)


@skills_app.command("export")
def export_skills(
    folder: Annotated[Path | None, typer.Argument(help="Such as .claude/skills or .agents/skills.")] = None,
    scope: Scope = None,
    everywhere: Global = False,
) -> None:
    """Write each approved skill as NAME/SKILL.md."""
    with open_vault() as vault:
        result = vault.export_skills(folder, resolve_scope_option(vault, scope, everywhere))
    if not emit_json(result):
        for path in result.written:
            print_line(f"Wrote {path}")
        for path in result.skipped:
            print_line(f"Skipped {path}: Reverie did not write it.")
        if not (result.written or result.skipped):
            print_line("No approved skills to export.")
