"""Listing, adding, editing and deleting study cards and concepts."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response

from reverie.interfaces.web.labels import format_count
from reverie.interfaces.web.pages.base import PAGE_SIZE, CurrentPage, FormInteger, FormText, LocalPath, QueryCount
from reverie.interfaces.web.translation import _
from reverie.study.library import MAX_LIMIT

router = APIRouter(prefix="/study")


@router.get("/cards")
def list_cards(page: CurrentPage, q: str = "", concept: str = "", offset: QueryCount = 0) -> Response:
    cards = page.vault.study.search(q, concept=concept or None, limit=min(offset + PAGE_SIZE + 1, MAX_LIMIT))
    return page.render_template("cards", cards=cards[offset:], q=q, concept=concept, offset=offset, length=PAGE_SIZE)


@router.post("/cards")
def add_card(
    page: CurrentPage,
    question: FormText = "",
    answer: FormText = "",
    concept: FormText = "",
    suggestion: FormInteger = 0,
    back: LocalPath = "/study",
) -> Response:
    study = page.vault.study
    existing_ids = {card.id for card in study.search(question, limit=MAX_LIMIT)}
    cards = study.add(question, answer, concept=concept or None, suggestion=suggestion or None)
    if added_count := sum(card.id not in existing_ids for card in cards):
        return page.redirect_with_notice(back, _("Added %(cards)s.", cards=format_count(added_count, "card")))
    return page.redirect_with_notice(back, _("You have this card already, so nothing was added."))


@router.post("/cards/edit")
def edit_card(
    page: CurrentPage,
    card: FormInteger,
    question: FormText = "",
    answer: FormText = "",
    concept: FormText = "",
    tags: FormText = "",
    back: LocalPath = "/study/cards",
) -> Response:
    page.vault.study.edit(card, question=question, answer=answer, concept=concept, tags=tags.split())
    return page.redirect_with_notice(back, _("Saved."))


@router.post("/cards/delete")
def delete_card(page: CurrentPage, card: FormInteger, back: LocalPath = "/study/cards") -> Response:
    deleted_cards = page.vault.study.remove(card)
    return page.redirect_with_notice(back, _("Deleted %(cards)s.", cards=format_count(len(deleted_cards), "card")))


@router.get("/concepts")
def list_concepts(page: CurrentPage, offset: QueryCount = 0) -> Response:
    concepts = page.vault.study.concepts()[offset:]
    return page.render_template("concepts", concepts=concepts, offset=offset, length=PAGE_SIZE)


@router.post("/concepts")
def add_concept(page: CurrentPage, name: FormText = "") -> Response:
    study = page.vault.study
    concept_count = len(study.concepts())
    study.add_concept(name)
    notice = _("Saved.") if len(study.concepts()) > concept_count else _("That is known already.")
    return page.redirect_with_notice("/study/concepts", notice)


@router.post("/concepts/rename")
def rename_concept(
    page: CurrentPage, name: FormText, new_name: FormText = "", back: LocalPath = "/study/concepts"
) -> Response:
    page.vault.study.rename_concept(name, new_name)
    return page.redirect_with_notice(back, _("Saved."))


@router.post("/concepts/relate")
def add_relation(
    page: CurrentPage,
    name: FormText,
    relation: Annotated[Literal["requires", "part_of", "related"], Form()],
    other: FormText = "",
    back: LocalPath = "/study/concepts",
) -> Response:
    page.vault.study.add_concept(name, **{relation: [other]})
    return page.redirect_with_notice(back, _("Saved."))


@router.post("/concepts/unrelate")
def delete_relation(
    page: CurrentPage, name: FormText, other: FormText, back: LocalPath = "/study/concepts"
) -> Response:
    page.vault.study.unrelate(name, other)
    return page.redirect_with_notice(back, _("Saved."))


@router.post("/concepts/delete")
def delete_concept(page: CurrentPage, name: FormText, back: LocalPath = "/study/concepts") -> Response:
    page.vault.study.remove_concept(name)
    return page.redirect_with_notice(back, _("Deleted the concept. Its cards remain."))
