"""The pages. Each reads through the facade with the caller's role, and a GET changes nothing."""

from fastapi import APIRouter, Depends

from reverie.interfaces.web.pages import (
    audit,
    cards,
    context,
    conversations,
    dreams,
    erasure,
    imports,
    language,
    records,
    review,
    search,
    study,
)
from reverie.interfaces.web.pages.base import verify_csrf_token

PAGE_MODULES = review, search, records, conversations, context, erasure, dreams, audit, imports, study, cards, language

router = APIRouter(dependencies=[Depends(verify_csrf_token)], include_in_schema=False)
for _module in PAGE_MODULES:
    router.include_router(_module.router)
