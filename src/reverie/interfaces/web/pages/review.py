"""The review queue, conflicts, and undo."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from reverie import InvalidInput, Memory, NotFound, authorization
from reverie.interfaces.formatting import RELATION_DESCRIPTIONS
from reverie.interfaces.web.labels import format_count
from reverie.interfaces.web.pages.base import (
    PAGE_SIZE,
    CurrentPage,
    FormFlag,
    FormIds,
    FormText,
    FormTriggers,
    LocalPath,
    QueryCount,
)
from reverie.interfaces.web.translation import N_, _
from reverie.memories.review import list_decided_requests

router = APIRouter()
QUEUE_PAGE_SIZE = 60
RECENT_DECISION_COUNT = 6
PERSON_DECISION_LABELS = {
    "approve": N_("Approved"),
    "reject": N_("Rejected"),
    "resolve": N_("Settled"),
    "retire": N_("Retired"),
    "edit": N_("Edited"),
    "reinstate": N_("Restored"),
    "rollback": N_("Rolled back"),
}
AUTOMATIC_DECISION_LABELS = {"supersede": N_("Replaced"), "shadow": N_("Overridden"), "merge": N_("Merged")}


@router.get("/")
def show_queue(page: CurrentPage) -> Response:
    vault = page.vault
    is_person = authorization.is_person(vault.actor)
    items = vault.pending(QUEUE_PAGE_SIZE)
    decisions = vault.decisions(actions=list(PERSON_DECISION_LABELS)) if is_person else []
    return page.render_template(
        "review",
        items=items,
        disputes=vault.hub_conflicts() if is_person else [],
        recent=[decision for decision in decisions if decision.state == "done"][:RECENT_DECISION_COUNT],
        conversation=vault.conversation,
        is_new=not items and not vault.memories(all_scopes=True, limit=1) and not vault.scopes(),
        relations=RELATION_DESCRIPTIONS,
        verdicts=PERSON_DECISION_LABELS,
        list_requests=partial(list_decided_requests, vault.store),
    )


@router.get("/decisions")
@router.get("/replacements")
def list_decisions(page: CurrentPage, offset: QueryCount = 0) -> Response:
    is_automatic = page.request.url.path == "/replacements"
    labels = AUTOMATIC_DECISION_LABELS if is_automatic else PERSON_DECISION_LABELS
    return page.render_template(
        "decisions",
        decisions=page.vault.decisions(offset + PAGE_SIZE + 1, actions=list(labels))[offset:],
        verdicts=labels,
        list_requests=partial(list_decided_requests, page.vault.store),
        is_automatic=is_automatic,
        offset=offset,
        length=PAGE_SIZE,
    )


@router.get("/conflicts")
def list_conflicts(page: CurrentPage) -> Response:
    vault = page.vault
    disputes = vault.hub_conflicts() if authorization.is_person(vault.actor) else []
    return page.render_template(
        "conflicts",
        conflicts=vault.conflicts(limit=PAGE_SIZE),
        disputes=disputes[:PAGE_SIZE],
        is_steward=bool(disputes) and vault.hub_status().is_steward,
        relations=RELATION_DESCRIPTIONS,
    )


@router.post("/review/approve")
def approve_items(page: CurrentPage, id: FormIds, back: LocalPath = "/") -> Response:
    verdicts, problems = _apply_to_each(page.vault.approve, id)
    return page.redirect_with_notice(
        back,
        _("Approved %(items)s.", items=format_count(len(verdicts), "item")),
        [verdict.decision for verdict in verdicts],
        problems,
    )


@router.post("/review/reject")
def reject_items(page: CurrentPage, id: FormIds, back: LocalPath = "/") -> Response:
    verdicts, problems = _apply_to_each(page.vault.reject, id)
    return page.redirect_with_notice(
        back,
        _("Rejected %(items)s.", items=format_count(len(verdicts), "item")),
        [verdict.decision for verdict in verdicts],
        problems,
    )


@router.post("/review/edit")
def approve_edited(
    page: CurrentPage, id: FormText, triggers: FormTriggers, text: FormText = "", everywhere: FormFlag = False
) -> Response:
    memory = page.vault.get(id)
    # A stale tab must not edit a memory that has been decided; `approve` reports that.
    if triggers and text.strip() and isinstance(memory, Memory) and memory.status == "pending":
        page.vault.edit(id, **triggers)
    is_reworded = memory is None or text != memory.text
    verdict = page.vault.approve(id, text=text if is_reworded else None, everywhere=everywhere)
    notice = _("Approved in your words.") if is_reworded else _("Approved %(items)s.", items=format_count(1, "item"))
    return page.redirect_with_notice("/", notice, [verdict.decision])


@router.post("/conflicts/resolve")
def resolve_conflict(
    page: CurrentPage,
    id: FormText,
    keep: Annotated[Literal["old", "new", "both"] | None, Form()] = None,
    text: FormText = "",
    back: LocalPath = "/",
) -> Response:
    resolution = page.vault.resolve(id, keep, text=None if keep else text)
    return page.redirect_with_notice(back, _("Conflict settled."), [resolution.decision])


@router.post("/conflicts/rule")
def submit_ruling(page: CurrentPage, id: FormText, keep: FormText, grounds: FormText = "") -> Response:
    page.vault.hub_rule(id, keep, grounds)
    return page.redirect_with_notice("/conflicts", _("Ruled. The ruling goes out with the next sync."))


@router.post("/undo")
def undo_decisions(page: CurrentPage, decision: FormIds, back: LocalPath = "/") -> Response:
    results, problems = _apply_to_each(page.vault.undo, reversed(decision))
    if undone_count := sum(bool(result.restored or not result.skipped) for result in results):
        text = _("Took back %(decisions)s.", decisions=format_count(undone_count, "decision"))
    else:
        text = _("Nothing was taken back.")
    skipped_ids = [id for result in results for id in result.skipped]
    return page.redirect_with_notice(back, text, problems=problems, skipped_ids=skipped_ids)


def _apply_to_each[Result](operation: Callable[[str], Result], ids: Iterable[str]) -> tuple[list[Result], list[str]]:
    """Return the results and the error messages. An item that was resolved elsewhere does not stop the others."""
    results, errors = [], []
    for id in ids:
        try:
            results.append(operation(id))
        except (InvalidInput, NotFound) as error:
            errors.append(error)
    if errors and not results:
        raise errors[0]
    return results, list(map(str, errors))
