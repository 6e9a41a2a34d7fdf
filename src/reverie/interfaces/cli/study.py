"""`reverie study`: the person's cards, concepts and inbox."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reverie.errors import InvalidInput
from reverie.interfaces.cli import console, study_session
from reverie.interfaces.cli.console import Yes, emit_json, open_vault, print_line
from reverie.interfaces.formatting import format_count

if TYPE_CHECKING:
    from reverie.study.library import Study
    from reverie.study.types import Card, Concept, DayCount, Due

app = typer.Typer()
commands = typer.Typer()
app.add_typer(commands, name="study")

ConceptFilter = Annotated[str | None, typer.Option("--concept", "-c", help="Only this concept and its parts.")]
CardConcept = Annotated[str | None, typer.Option("--concept", "-c", help="The card's concept.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", "-t", help="A tag; may be repeated.")]
Limit = Annotated[int, typer.Option("--limit", "-n", min=0, help="List at most this many.")]
LEVEL_COLOURS = {"empty": "dim", "new": "blue", "learning": "yellow", "mastered": "green", "fading": "magenta"}
SPARKLINE_CHARS = "▁▂▃▄▅▆▇█"


def open_study() -> Study:
    with open_vault() as vault:
        return vault.study


@commands.callback(invoke_without_command=True)
def review_due_cards(
    context: typer.Context,
    concept: ConceptFilter = None,
    new: Annotated[int | None, typer.Option(min=0, help="Today's limit of new cards.")] = None,
) -> None:
    """Your own learning. Without a command, review what is due."""
    if context.invoked_subcommand:
        if concept or new is not None:
            raise InvalidInput(f"Put options after the command: reverie study {context.invoked_subcommand} --help.")
        return
    study = open_study()
    if not sys.stdin.isatty():
        raise InvalidInput("A review requires a terminal on stdin; `reverie study due` lists the cards.")
    if new is not None:
        study.new_per_day = new
    reviews = study_session.run_session(study, concept)
    if not emit_json(reviews):
        if reviews:
            recalled_count = sum(review.rating != "again" for review in reviews)
            print_line(f"\n{format_count(len(reviews), 'review')}, {recalled_count} recalled.")
        _print_due_summary(study, study.due(concept=concept, limit=0))


@commands.command("add")
def add_card(
    question: Annotated[str, typer.Argument(help="A question, or a text with {{c1::hidden words}}.")],
    answer: Annotated[str, typer.Argument(help="Optional for a cloze.")] = "",
    concept: CardConcept = None,
    tags: Tags = None,
    suggestion: Annotated[int | None, typer.Option("--from", help="The inbox item that this card answers.")] = None,
) -> None:
    """Add a card."""
    _report_saved_cards(open_study().add(question, answer, concept=concept, tags=tags or (), suggestion=suggestion))


@commands.command("import")
def import_file(
    file: Path,
    concept: Annotated[
        str | None, typer.Option("--concept", "-c", help="The concept of the cards that specify none.")
    ] = None,
    columns: Annotated[str, typer.Option(help="Each column's role, as in question,answer,-,tags.")] = "",
    separator: Annotated[str | None, typer.Option(help="A character, or tab, comma, semicolon or pipe.")] = None,
    header: Annotated[bool, typer.Option("--header", help="Skip the first row.")] = False,
) -> None:
    """Import Markdown, CSV, TSV, Anki's plain text, or a JSON export."""
    roles = columns.split(",") if columns else ()
    result = open_study().import_file(file, concept=concept, columns=roles, separator=separator, header=header)
    if not emit_json(result):
        print_line(f"{result.added:,} added, {result.updated:,} updated, {result.unchanged:,} unchanged.")
        for warning in result.warnings:
            print_line((warning, "yellow"), err=True)


@commands.command("export")
def export_cards(
    file: Annotated[Path, typer.Argument(help="NAME.apkg for Anki; NAME.json for everything, with the history.")],
    force: Annotated[bool, typer.Option("--force", "-f", help="Replace the file if it exists.")] = False,
) -> None:
    """Export all cards."""
    if file.exists() and not force:
        raise InvalidInput(f"{file} exists; add --force to replace it.")
    card_count = open_study().export(file)
    if not emit_json({"path": file, "cards": card_count}):
        print_line(f"Wrote {format_count(card_count, 'card')} to {file}.")


@commands.command("edit")
def edit_card(
    card: int,
    question: Annotated[str | None, typer.Option("--question", "-q", help="The new question or cloze text.")] = None,
    answer: Annotated[str | None, typer.Option("--answer", "-a", help="The new answer.")] = None,
    concept: CardConcept = None,
    tags: Tags = None,
) -> None:
    """Change a card, keeping its history."""
    if (question, answer, concept, tags) == (None, None, None, None):
        raise InvalidInput("Nothing to change; give --question, --answer, --concept or --tag.")
    _report_saved_cards(open_study().edit(card, question=question, answer=answer, concept=concept, tags=tags))


@commands.command("remove")
def remove_cards(cards: list[int], yes: Yes = False) -> None:
    """Delete cards with their history. Deleting a cloze card deletes all cards of its text."""
    study = open_study()
    selected_cards = study.remove(*cards, dry_run=True)
    for card in selected_cards:
        _print_card(study, card)
    console.require_confirmation(f"Delete {format_count(len(selected_cards), 'card')} permanently?", yes)
    if not emit_json(removed := study.remove(*cards)):
        print_line(f"Deleted {format_count(len(removed), 'card')}.")


@commands.command("search")
def search_cards(
    words: Annotated[list[str] | None, typer.Argument()] = None, concept: ConceptFilter = None, limit: Limit = 50
) -> None:
    """List the cards that contain all these words, or every card if none is given."""
    study = open_study()
    if not emit_json(cards := study.search(" ".join(words or ()), concept=concept, limit=limit)):
        for card in cards:
            _print_card(study, card)
        print_line(f"{format_count(len(cards), 'card')}{'; --limit shows more' if len(cards) == limit else ''}.")


@commands.command("history")
def show_history(card: int) -> None:
    """Show a card and all its reviews."""
    study = open_study()
    if not emit_json(reviews := study.history(card)):
        _print_card(study, study.get(card))
        for review in reviews:
            print_line(f"  {review.at.astimezone(study.zone):%Y-%m-%d %H:%M}  {review.rating}")


@commands.command("undo")
def undo_review() -> None:
    """Undo the latest review."""
    if not emit_json(card := open_study().undo()):
        print_line(f"Undid the latest review of card {card.id}.")


@commands.command("due")
def list_due_cards(concept: ConceptFilter = None, limit: Limit = 20) -> None:
    """List today's cards, without their answers."""
    study = open_study()
    if not emit_json(today := study.due(concept=concept, limit=limit)):
        for card in today.cards:
            print_line((f"{card.id:>5} {card.state:<10} ", "dim"), " ".join(card.front.split()))
        _print_due_summary(study, today)


@commands.command("inbox")
def list_inbox(
    dismiss: Annotated[list[int] | None, typer.Option(help="Dismiss this item permanently.")] = None,
) -> None:
    """List what agents and dreams think worth learning."""
    study = open_study()
    if dismiss:
        study.dismiss(*dismiss)
    if emit_json(items := study.inbox()):
        return
    for item in items:
        print_line((f"{item.id}  {item.topic}", "bold"), f"\n   {item.reason}")
        if item.anchor.quote:
            print_line((f"   “{item.anchor.quote}”", "cyan"))
        source = item.anchor.record or item.anchor.reference
        print_line((f"   {item.at.astimezone(study.zone):%Y-%m-%d} · {item.author} · {source}", "dim"))
    print_line("Make a card with `reverie study add QUESTION ANSWER --from ID`." if items else "The inbox is empty.")


@commands.command("concepts")
def list_concepts() -> None:
    """List the concepts with their mastery, prerequisites first."""
    if not emit_json(concepts := open_study().concepts()):
        for concept in concepts:
            _print_concept(concept)
        print_line(f"{format_count(len(concepts), 'concept')}.")


@commands.command("concept")
def edit_concept(
    name: str,
    requires: Annotated[list[str] | None, typer.Option(help="A prerequisite; may be repeated.")] = None,
    part_of: Annotated[list[str] | None, typer.Option(help="A parent concept.")] = None,
    related: Annotated[list[str] | None, typer.Option(help="A related concept.")] = None,
    alias: Annotated[list[str] | None, typer.Option(help="Another name that a prompt may use for it.")] = None,
    unrelate: Annotated[str | None, typer.Option(help="Remove its relations with this concept.")] = None,
    rename: Annotated[str | None, typer.Option(help="Its new name.")] = None,
    should_remove: Annotated[bool, typer.Option("--remove", help="Remove the concept; its cards stay.")] = False,
) -> None:
    """Create, relate, rename or remove a concept."""
    if sum(map(bool, (requires or part_of or related or alias, unrelate, rename, should_remove))) > 1:
        raise InvalidInput("--unrelate, --rename and --remove can't be combined with other options.")
    study = open_study()
    if should_remove:
        study.remove_concept(name)
        if not emit_json({"removed": name}):
            print_line(f"Removed {name}; its cards stay.")
        return
    if unrelate:
        study.unrelate(name, unrelate)
    elif rename:
        study.rename_concept(name, rename)
    else:
        study.add_concept(
            name, requires=requires or (), part_of=part_of or (), related=related or (), aliases=alias or ()
        )
    if not emit_json(result := study.concept(rename or name)):
        _print_concept(result)


@commands.command("progress")
def show_progress(days: Annotated[int, typer.Option(help="The number of past and future days.")] = 30) -> None:
    """Show totals, past reviews and the review forecast."""
    if emit_json(progress := open_study().progress(days=days)):
        return
    print_line(
        ("Cards     ", "bold"),
        f"{progress.cards:,}: ",
        ", ".join(f"{count:,} {state}" for state, count in progress.states.items()),
    )
    print_line(
        ("Concepts  ", "bold"),
        ", ".join(f"{count:,} {level}" for level, count in progress.levels.items() if count) or "none",
    )
    print_line(
        ("Reviews   ", "bold"),
        f"{progress.reviews:,} in all, {progress.due:,} due today, {format_count(progress.streak, 'day')} in a row",
    )
    recall_summary = "" if progress.recall_rate is None else f", {progress.recall_rate:.0%} of learned cards recalled"
    print_line(("Past      ", "bold"), _format_sparkline(progress.past), recall_summary)
    print_line(("To come   ", "bold"), _format_sparkline(progress.forecast))


def _format_sparkline(days: list[DayCount]) -> str:
    max_count = max(day.count for day in days)
    bars = "".join(
        SPARKLINE_CHARS[(len(SPARKLINE_CHARS) - 1) * day.count // max_count] if day.count else "·" for day in days
    )
    return f"{bars}  {sum(day.count for day in days):,} in {format_count(len(days), 'day')}"


def _print_due_summary(study: Study, today: Due) -> None:
    if today.due:
        print_line(f"{format_count(today.due, 'card')} due today: {study_session.format_due_counts(today)}.")
    elif today.next_due:
        print_line(f"Nothing is due. The next review is on {today.next_due.astimezone(study.zone):%Y-%m-%d}.")
    else:
        print_line("Nothing is due. Add cards with `reverie study add` or `reverie study import`.")


def _report_saved_cards(cards: list[Card]) -> None:
    if not emit_json(cards):
        for card in cards:
            print_line(f"Saved card {card.id}: {card.front}")


def _print_card(study: Study, card: Card) -> None:
    print_line((card.front, "bold"), "\n  ", card.back.replace("\n", "\n  "))
    due = f"due {card.due.astimezone(study.zone):%Y-%m-%d}" if card.due else None
    details = [f"card {card.id}", card.concept, card.state, due, " ".join(f"#{tag}" for tag in card.tags)]
    print_line((f"  {' · '.join(filter(None, details))}", "dim"))


def _print_concept(concept: Concept) -> None:
    relations = {"requires": concept.prerequisites, "part of": concept.part_of, "related to": concept.related}
    details = [
        f"{label} {', '.join(names)}" for label, names in (relations | {"also": concept.aliases}).items() if names
    ]
    level = (f"{concept.mastery:>4.0%} {concept.level:<9}", LEVEL_COLOURS[concept.level])
    print_line(
        level, (concept.name, "bold"), (f"  {' · '.join([format_count(concept.cards, 'card'), *details])}", "dim")
    )
