"""Browsing and searching."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from reverie.interfaces.arguments import parse_as_of
from reverie.interfaces.web.pages.base import PAGE_SIZE, CurrentPage, Day, EmptyAsNone, parse_scope_option
from reverie.text.characters import fold_text
from reverie.types import NETWORKS, Kind, Status, Tier

router = APIRouter()


class Filters(BaseModel):
    q: str = ""
    scope: str = ""
    kind: Annotated[Kind | None, EmptyAsNone] = None
    standing: Literal["", "confirmed", "inferred"] = ""
    status: Status = "active"
    tier: Annotated[Tier | None, EmptyAsNone] = None
    as_of: Day = None
    offset: int = Field(default=0, ge=0, le=2**53)


@router.get("/memories")
def search_memories(page: CurrentPage, filters: Annotated[Filters, Query()]) -> Response:
    vault, scope, all_scopes = page.vault, parse_scope_option(filters.scope), not filters.scope
    confirmed = filters.standing == "confirmed" if filters.standing else None
    as_of = parse_as_of(filters.as_of.isoformat(), vault) if filters.as_of else None
    hits, memories, mode = None, [], None
    if filters.q.strip() and filters.status != "active" and not as_of:  # `recall` returns only what is valid
        words = fold_text(filters.q).casefold().split()
        candidates = vault.memories(
            scope, all_scopes=all_scopes, status=filters.status, kind=filters.kind, confirmed=confirmed, limit=-1
        )
        folded_texts = ((memory, fold_text(memory.text).casefold()) for memory in candidates)
        memories = [memory for memory, text in folded_texts if all(word in text for word in words)][filters.offset :]
    elif filters.q.strip():
        mode = page.request.app.state.embedder_loader.select_recall_mode(vault.settings)
        hits = vault.recall(
            filters.q,
            scope,
            all_scopes=all_scopes,
            limit=PAGE_SIZE,
            as_of=as_of,
            mode=mode,
            kind=filters.kind,
            tier=filters.tier,
            confirmed=confirmed,
        )
    else:
        memories = vault.memories(
            scope,
            all_scopes=all_scopes,
            status=filters.status,
            kind=filters.kind,
            confirmed=confirmed,
            as_of=as_of,
            limit=PAGE_SIZE + 1,
            offset=filters.offset,
        )
    return page.render_template(
        "memories",
        filters=filters,
        filtered=filters != Filters(),
        hits=hits,
        mode=mode,
        memories=memories[:PAGE_SIZE],
        has_more=len(memories) > PAGE_SIZE,
        length=PAGE_SIZE,
        scopes=vault.scopes(),
        kinds=[kind for kind in NETWORKS if kind != "summary"],
    )
