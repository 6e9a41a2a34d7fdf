"""One memory, message or entity."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from reverie import Memory, NotFound
from reverie.interfaces.web.pages.base import (
    PAGE_SIZE,
    CurrentPage,
    FormDay,
    FormText,
    FormTriggers,
    LocalPath,
    QueryCount,
    parse_scope_option,
)
from reverie.interfaces.web.provenance import build_provenance_graph
from reverie.interfaces.web.rendering import format_record_url
from reverie.interfaces.web.translation import N_, _, gettext
from reverie.text.entities import extract_entities
from reverie.types import NETWORKS, Kind

router = APIRouter()
FormKind = Annotated[Kind, Form()]
ENTITY_SAMPLE_SIZE = 300  # the newest memories, whose entities are listed
OUTCOME_NOTICES = {
    "created": N_("Remembered."),
    "duplicate": N_("That is known already."),
    "refined": N_("Remembered, as the confirmed wording of an existing draft."),
    "superseded": N_("Remembered, in the place of an older memory."),
    "outdated": N_("Remembered as history: something newer holds."),
    "disputed": N_("Remembered. It conflicts with another memory; see Review."),
    "pending": N_("Proposed for review."),
}


@router.post("/memories")
def create_memory(
    page: CurrentPage,
    text: FormText = "",
    kind: FormKind = "fact",
    scope: FormText = "",
    observed_at: FormDay = None,
    valid_to: FormDay = None,
) -> Response:
    result = page.vault.remember(
        text,
        kind,
        scope=parse_scope_option(scope),
        observed_at=page.get_day_start(observed_at),
        valid_to=page.get_day_end(valid_to),
    )
    notice = gettext(OUTCOME_NOTICES[result.outcome])
    return page.redirect_with_notice(format_record_url(result.memory.id), notice)


@router.get("/memories/{id}")
def show_memory(page: CurrentPage, id: str) -> Response:
    vault = page.vault
    if not isinstance(memory := vault.get(id), Memory):
        raise NotFound(_("There is no memory %(id)s. It may have been forgotten.", id=id))
    mounted = "@" in id
    return page.render_template(
        "memory",
        memory=memory,
        mounted=mounted,
        history=None if mounted else vault.history(id),
        graph=None if mounted else build_provenance_graph(vault.trace(id)),
        names=extract_entities(memory.text)[:8],
        conversation=vault.conversation,
        kinds=[kind for kind in NETWORKS if kind != "summary"],
        length=PAGE_SIZE,
    )


@router.post("/memories/{id}/edit")
def edit_memory(
    page: CurrentPage, id: str, kind: FormKind, triggers: FormTriggers, text: FormText = "", observed_at: FormDay = None
) -> Response:
    before = page.vault.get(id)
    new_text = None if before and before.text == text else text
    edited = page.vault.edit(id, new_text, kind=kind, observed_at=page.get_day_start(observed_at), **triggers)
    if edited == before:
        return page.redirect_with_notice(format_record_url(id), _("Nothing was changed."))
    notice = (
        _("Proposed for review.") if edited.id != id and edited.status == "pending" else _("Saved as a new version.")
    )
    return page.redirect_with_notice(format_record_url(edited.id), notice, [edited.decision])


@router.post("/memories/{id}/retire")
def retire_memory(page: CurrentPage, id: str, back: LocalPath = "/memories") -> Response:
    before, retired = page.vault.get(id), page.vault.retire(id)
    if retired.status in ("active", "pending"):
        return page.redirect_with_notice(back, _("Proposed for review."))
    if retired == before:
        return page.redirect_with_notice(back, _("Nothing was changed."))
    return page.redirect_with_notice(back, _("Retired. It stays in the history."), [retired.decision])


@router.post("/memories/{id}/restore")
def restore_memory(page: CurrentPage, id: str, back: LocalPath = "/memories") -> Response:
    memory = page.vault.reinstate(id)
    if memory.disputed:
        notice = _("Restored. Its replacement is still active, so the two wait in Conflicts.")
    else:
        notice = _("Restored to the review queue.") if memory.status == "pending" else _("Restored.")
    return page.redirect_with_notice(back, notice, [memory.decision])


@router.post("/memories/{id}/adopt")
def adopt_memory(page: CurrentPage, id: str) -> Response:
    return page.redirect_with_notice(format_record_url(page.vault.adopt(id).id), _("Adopted into this vault."))


@router.get("/messages/{id}")
def show_message(page: CurrentPage, id: str) -> Response:
    if not (turns := page.vault.conversation(id, 4)):
        raise NotFound(_("There is no message %(id)s. It may have been forgotten.", id=id))
    message = next(turn for turn in turns if turn.id == id)
    return page.render_template(
        "message", message=message, turns=turns, graph=build_provenance_graph(page.vault.trace(id))
    )


@router.get("/entities")
def list_entities(page: CurrentPage) -> Response:
    return page.render_template(
        "entities", entities=page.vault.entities(all_scopes=True, limit=2 * PAGE_SIZE, recent=ENTITY_SAMPLE_SIZE)
    )


@router.get("/entity")
def show_entity(page: CurrentPage, name: str, offset: QueryCount = 0) -> Response:
    entity = page.vault.entity(name, all_scopes=True, limit=offset + 2 * PAGE_SIZE)
    return page.render_template(
        "entity", entity=entity, timeline=entity.timeline[::-1], offset=offset, length=PAGE_SIZE
    )


@router.post("/entity/alias")
def add_alias(page: CurrentPage, name: FormText, alias: FormText = "") -> Response:
    return page.redirect_with_notice("/entities", _("The two names are joined."), [page.vault.alias(alias, name)])
