"""The ledger, verification, and the level."""

from fastapi import APIRouter, Response

from reverie.audit.verification import Verification
from reverie.diagnostics.assessment import LEVEL_NAMES
from reverie.interfaces.web.pages.base import PAGE_SIZE, CurrentPage, Page, QueryCount

router = APIRouter()


@router.get("/audit")
def show_ledger(page: CurrentPage, before: QueryCount = 0) -> Response:
    return _render_audit_page(page, before)


@router.post("/audit/verify")
def verify_vault(page: CurrentPage) -> Response:
    return _render_audit_page(page, verification=page.vault.verify())


@router.post("/audit/assess")
def assess_vault(page: CurrentPage) -> Response:
    return page.render_template("level", assessment=page.vault.assess(), levels=LEVEL_NAMES)


def _render_audit_page(page: Page, before: int = 0, verification: Verification | None = None) -> Response:
    vault = page.vault
    return page.render_template(
        "audit",
        entries=vault.log(PAGE_SIZE, before=before or None),
        before=before,
        verification=verification,
        last_verification=vault.last_verification(),
        receipts=vault.receipts(5),
        level=vault.settings.level,
    )
