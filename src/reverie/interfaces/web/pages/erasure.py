"""Erasure: selection, preview, execution and receipts."""

import re
import secrets
from typing import Annotated

from fastapi import APIRouter, Form, Path, Response
from pydantic import BaseModel

from reverie import InvalidInput, authorization
from reverie.erasure.executor import Receipt
from reverie.interfaces.web.api.endpoints import RECEIPT_ID_PATTERN
from reverie.interfaces.web.pages.base import GLOBAL_SCOPE_OPTION, PAGE_SIZE, CurrentPage, Day, Page, QueryCount
from reverie.interfaces.web.translation import _

router = APIRouter()
MAX_PREVIEW_ITEMS = 1_000  # in each layer


class ErasureForm(BaseModel):
    id: list[str] = []
    matching: str = ""
    entity: str = ""
    session: str = ""
    scope: str = ""
    since: Day = None
    until: Day = None
    repeats: bool = False
    everywhere: bool = False
    expect: str = ""


@router.get("/forget")
def show_form(page: CurrentPage) -> Response:
    authorization.require_person(page.vault.actor, "erase")
    return page.render_template("forget", selection=ErasureForm(), preview=None, scopes=page.vault.scopes())


@router.post("/forget/preview")  # not a GET, so that the text stays out of the browser's history
def preview_erasure(page: CurrentPage, selection: Annotated[ErasureForm, Form()]) -> Response:
    receipt = _call_forget(page, selection, dry_run=True)
    return page.render_template(
        "forget", selection=selection, preview=receipt, scopes=page.vault.scopes(), length=MAX_PREVIEW_ITEMS
    )


@router.post("/forget")
def erase_selection(page: CurrentPage, selection: Annotated[ErasureForm, Form()]) -> Response:
    if not selection.expect:
        raise InvalidInput(_("Nothing was erased; preview it first."))
    receipt = _call_forget(page, selection, dry_run=False)
    if page.session is None:
        return _render_result(page, receipt)
    key = receipt.id or secrets.token_hex(8)  # a redirect, so that reloading does not repeat the request
    page.session.erasure_results = {key: receipt}
    return page.redirect_with_notice(page.build_url("/forget/result", key=key), "")


@router.get("/forget/result")
def show_result(page: CurrentPage, key: str = "") -> Response:
    if page.session and key in page.session.erasure_results:
        return _render_result(page, page.session.erasure_results[key])
    return page.redirect_with_notice(f"/receipts/{key}" if re.fullmatch(RECEIPT_ID_PATTERN, key) else "/receipts", "")


@router.get("/receipts")
def list_receipts(page: CurrentPage, offset: QueryCount = 0) -> Response:
    receipts = page.vault.receipts(offset + PAGE_SIZE + 1)[offset:]
    return page.render_template("receipts", receipts=receipts, offset=offset, length=PAGE_SIZE)


@router.get("/receipts/{id}")
def show_receipt(page: CurrentPage, id: Annotated[str, Path(pattern=RECEIPT_ID_PATTERN)]) -> Response:
    check = page.vault.check_receipt(id)
    return page.render_template("receipt", receipt=None, signed=check.signed, check=check)


def _render_result(page: Page, receipt: Receipt) -> Response:
    return page.render_template("receipt", receipt=receipt, signed=receipt.signed, check=None)


def _call_forget(page: Page, selection: ErasureForm, *, dry_run: bool) -> Receipt:
    return page.vault.forget(
        *selection.id,
        matching=selection.matching or None,
        entity=selection.entity or None,
        session=selection.session.strip() or None,
        scope="" if selection.scope == GLOBAL_SCOPE_OPTION else selection.scope or None,
        since=page.get_day_start(selection.since),
        until=page.get_day_end(selection.until),
        repeats=selection.repeats,
        everywhere=selection.everywhere,
        dry_run=dry_run,
        expect=None if dry_run else selection.expect,
    )
