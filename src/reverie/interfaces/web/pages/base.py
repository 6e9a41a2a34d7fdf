"""What every page shares: the caller, the layout's values, and the types of form fields."""

import hmac
from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from fastapi import Depends, Form, Query, Request
from pydantic import AfterValidator, BeforeValidator, Field
from starlette.responses import HTMLResponse, RedirectResponse, Response

from reverie import NotAllowed, Vault, authorization
from reverie.database import get_current_time
from reverie.interfaces.arguments import GLOBAL_SCOPE_NAME, parse_timestamp
from reverie.interfaces.web.errors import FORM_PATHS_BY_RESULT_PATH
from reverie.interfaces.web.rendering import templates
from reverie.interfaces.web.sessions import Notice, Session
from reverie.interfaces.web.translation import _
from reverie.scopes import find_short_name

PAGE_SIZE = 20  # list items per page
GLOBAL_SCOPE_OPTION = "(global)"  # the global scope in a form, where an empty value means any scope

EmptyAsNone = BeforeValidator(lambda value: value or None)  # a browser sends an unused field as ""
Day = Annotated[Annotated[date, Field(ge=date(1900, 1, 1), le=date(9000, 1, 1))] | None, EmptyAsNone]
FormText = Annotated[str, Form(), AfterValidator(lambda text: text.replace("\r\n", "\n"))]
FormDay = Annotated[Day, Form()]
FormInteger = Annotated[int, Form(ge=0, le=2**53)]
FormFlag = Annotated[bool, Form()]
FormIds = Annotated[list[str], Form()]
QueryCount = Annotated[int, Query(ge=0, le=2**53)]
LocalPath = Annotated[str, Form(pattern=r"^/([a-z][\w/@%?=&+.~-]*)?$")]  # a redirect target, never on another site


class Page:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.vault: Vault = request.state.vault
        self.session: Session | None = request.state.session

    def render_template(self, template: str, **values: Any) -> Response:
        notice, session = None, self.session
        if session:
            notice, session.notice = session.notice, None
        layout_values = {
            "url": self.request.url,
            "csrf": session.csrf if session else "",
            "page_url": self._build_page_url(),
            "notice": notice,
            "get_record": self.vault.get,
            "is_person": authorization.is_person(self.vault.actor),
            "can_write": partial(authorization.can_write, self.vault.actor),
            "can_retire": partial(authorization.can_retire, self.vault.actor),
            "actor": self.vault.actor,
            "vault_name": self.vault.path.stem,
            "pending_count": self.vault.count_pending(),
            "short_scope_names": _shorten_scope_names(self.vault.scopes()),
            "now": get_current_time(),
            "zone": self.vault.settings.zone,
            "GLOBAL_SCOPE_OPTION": GLOBAL_SCOPE_OPTION,
        }
        return HTMLResponse(templates.get_template(f"{template}.html").render(layout_values | values))

    def redirect_with_notice(
        self,
        url: str,
        text: str,
        undo: Sequence[str | None] = (),
        problems: Sequence[str] = (),
        skipped_ids: Sequence[str] = (),
    ) -> Response:
        if self.session:
            self.session.notice = Notice(text, [decision for decision in undo if decision], problems, skipped_ids)
        return RedirectResponse(url, 303)

    @staticmethod
    def build_url(path: str, /, **query: str | None) -> str:
        query_string = urlencode({name: value for name, value in query.items() if value})
        return f"{path}?{query_string}" if query_string else path

    def get_day_start(self, day: date | None) -> datetime | None:
        return parse_timestamp(day.isoformat(), self.vault) if day else None

    def get_day_end(self, day: date | None) -> datetime | None:
        return parse_timestamp(day.isoformat(), self.vault, end=True) if day else None

    def _build_page_url(self) -> str:
        """Return the `LocalPath` that shows this page again."""
        path = self.request.url.path
        return self.build_url(quote(FORM_PATHS_BY_RESULT_PATH.get(path, path), safe="/@"), **self.request.query_params)


def _shorten_scope_names(scopes: list[str]) -> dict[str, str]:
    """Map each scope to its name without the hash suffix, unless another scope shares that name."""
    short_names = {scope: find_short_name(scope) or scope for scope in scopes}
    counts = Counter([*short_names.values(), GLOBAL_SCOPE_NAME])
    return {scope: name for scope, name in short_names.items() if counts[name] == 1}


async def _parse_triggers(
    has_triggers: FormFlag = False, paths: FormText = "", commands: FormText = "", enforce: FormFlag = False
) -> dict[str, Any]:
    """Return arguments for `Vault.edit`. A form without `has_triggers` keeps the current values."""
    lists = {"paths": paths, "commands": commands}
    items = {name: [line for line in text.splitlines() if line.strip()] for name, text in lists.items()}
    return {**items, "enforce": enforce} if has_triggers else {}


def parse_scope_option(option: str) -> str | None:
    return None if option in ("", GLOBAL_SCOPE_OPTION) else option


async def verify_csrf_token(request: Request) -> None:
    """A browser adds its cookie to any site's request, so a form must also contain the session's CSRF token."""
    if request.method == "POST":
        form = request.state.form = await request.form()
        session = request.state.session
        if session and not hmac.compare_digest(str(form.get("csrf")).encode("utf-8", "replace"), session.csrf.encode()):
            raise NotAllowed(_("This form is out of date, or comes from another site; reload the page and try again."))


async def _build_page(request: Request) -> Page:
    return Page(request)


CurrentPage = Annotated[Page, Depends(_build_page)]
FormTriggers = Annotated[dict[str, Any], Depends(_parse_triggers)]
