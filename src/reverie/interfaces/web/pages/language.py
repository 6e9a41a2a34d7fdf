"""The language switch."""

from typing import Annotated

from fastapi import APIRouter, Form, Response
from starlette.responses import RedirectResponse

from reverie.interfaces.web.pages.base import LocalPath
from reverie.interfaces.web.translation import LANGUAGE_COOKIE_NAME, select_language

router = APIRouter()
COOKIE_LIFETIME_SECONDS = 400 * 86_400  # the most that browsers allow


@router.post("/language")
def set_language(language: Annotated[str, Form()], back: LocalPath = "/") -> Response:
    response = RedirectResponse(back, 303)
    response.set_cookie(LANGUAGE_COOKIE_NAME, select_language(language, ""), COOKIE_LIFETIME_SECONDS, httponly=True)
    return response
