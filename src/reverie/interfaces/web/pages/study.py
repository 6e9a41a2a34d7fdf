"""The person's own study: cards, the inbox, the concept map and progress."""

import threading
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Form, Query, Response, UploadFile

from reverie.interfaces.web.charts import Graph, Node, compute_layout
from reverie.interfaces.web.errors import MAX_UPLOAD_BYTES
from reverie.interfaces.web.file_transfer import receive_upload
from reverie.interfaces.web.labels import format_count
from reverie.interfaces.web.pages.base import PAGE_SIZE, CurrentPage, FormInteger, FormText, Page, QueryCount
from reverie.interfaces.web.translation import _, gettext
from reverie.study.types import Concept, Rating

router = APIRouter(prefix="/study")
_grading_lock = threading.Lock()
MAX_MAP_CONCEPTS = 120  # a larger map shows the first concepts, or those around the selected one


@router.get("")
def show_next_card(page: CurrentPage, concept: str = "", graded: Annotated[int, Query(ge=0)] = 0) -> Response:
    study = page.vault.study
    card = study.next_card(concept=concept or None)
    return page.render_template(
        "study",
        card=card,
        intervals=study.intervals(card.id) if card else {},
        review_count=len(study.history(card.id)) if card else 0,
        due=study.due(concept=concept or None, limit=0),
        concept=concept,
        graded=graded,
    )


@router.post("/review")
def grade_card(
    page: CurrentPage,
    card: FormInteger,
    rating: Annotated[Rating, Form()],
    concept: FormText = "",
    review_count: FormInteger = 0,
) -> Response:
    """`review_count` is the number of reviews that the card had when it was displayed."""
    with _grading_lock:
        if len(page.vault.study.history(card)) != review_count:
            notice = _("That card was graded elsewhere, so this answer was not counted.")
            return page.redirect_with_notice(page.build_url("/study", concept=concept), notice)
        graded = page.vault.study.review(card, rating)
    return page.redirect_with_notice(page.build_url("/study", concept=concept, graded=str(graded.id)), "")


@router.post("/undo")
def undo_review(page: CurrentPage, review: FormInteger, concept: FormText = "") -> Response:
    page.vault.study.undo(review)
    return page.redirect_with_notice(page.build_url("/study", concept=concept), _("Took back the last answer."))


@router.post("/import", max_body_size=MAX_UPLOAD_BYTES)
def import_cards(page: CurrentPage, file: UploadFile) -> Response:
    with receive_upload(file) as path:
        result = page.vault.study.import_file(path)
    text = _("Added %(added)s, updated %(updated)s, and left %(unchanged)s as they were.", **vars(result))
    return page.redirect_with_notice("/study", text, problems=result.warnings[:5])


@router.get("/inbox")
def show_inbox(page: CurrentPage, offset: QueryCount = 0) -> Response:
    study = page.vault.study
    dismissed = study.inbox(dismissed=True)[::-1][offset:]
    return page.render_template(
        "inbox", suggestions=study.inbox(), dismissed=dismissed, offset=offset, length=PAGE_SIZE
    )


@router.post("/inbox/dismiss")
def dismiss_suggestion(page: CurrentPage, suggestion: FormInteger) -> Response:
    if all(item.id != suggestion for item in page.vault.study.inbox()):  # a stale tab
        return page.redirect_with_notice("/study/inbox", _("Nothing was changed."))
    page.vault.study.dismiss(suggestion)
    return page.redirect_with_notice("/study/inbox", _("Dismissed."))


@router.post("/inbox/restore")
def restore_suggestion(page: CurrentPage, suggestion: FormInteger) -> Response:
    if all(item.id != suggestion for item in page.vault.study.inbox(dismissed=True)):
        return page.redirect_with_notice("/study/inbox", _("Nothing was changed."))
    page.vault.study.reopen(suggestion)
    return page.redirect_with_notice("/study/inbox", _("Restored."))


@router.get("/map")
def show_concept_map(page: CurrentPage, concept: str = "") -> Response:
    concepts = page.vault.study.concepts()
    visible_concepts = concepts
    if len(concepts) > MAX_MAP_CONCEPTS:
        nearby_names = {
            name
            for item in concepts
            if concept in (item.name, *_list_neighbour_names(item))
            for name in (item.name, *_list_neighbour_names(item))
        }
        visible_concepts = sorted(concepts, key=lambda item: item.name not in nearby_names)[:MAX_MAP_CONCEPTS]
    linked_names = {
        name
        for item in visible_concepts
        if _list_neighbour_names(item)
        for name in (item.name, *_list_neighbour_names(item))
    }
    return page.render_template(
        "map",
        graph=_build_concept_graph([item for item in visible_concepts if item.name in linked_names], concept),
        unlinked_concepts=[item for item in visible_concepts if item.name not in linked_names],
        hidden_count=len(concepts) - len(visible_concepts),
        selected=page.vault.study.concept(concept) if concept else None,
        curve=page.vault.study.forgetting_curve(concept) if concept else [],
    )


@router.get("/progress")
def show_progress(page: CurrentPage) -> Response:
    return page.render_template(
        "progress", progress=page.vault.study.progress(), curve=page.vault.study.forgetting_curve()
    )


def _list_neighbour_names(concept: Concept) -> list[str]:
    return [*concept.prerequisites, *concept.part_of, *concept.related]


def _build_concept_graph(concepts: Sequence[Concept], selected: str) -> Graph:
    nodes, edges = [], []
    for item in concepts:
        style, link = (
            item.level + (" subject" if item.name == selected else ""),
            Page.build_url("/study/map", concept=item.name),
        )
        nodes.append(
            Node(
                item.name,
                item.depth,
                f"{gettext(item.level)} · {format_count(item.cards, 'card')}",
                item.name,
                style,
                link,
                item.mastery,
            )
        )
        edges += [(other, item.name, "prerequisite") for other in item.prerequisites]
        edges += [(item.name, other, "part_of") for other in item.part_of]
        edges += [(min(item.name, other), max(item.name, other), "related") for other in item.related]
    return compute_layout(nodes, edges, 72)
