"""Error responses: JSON for the API and MCP, HTML for pages."""

import json
import re
from dataclasses import dataclass
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from reverie import errors
from reverie.interfaces.web.rendering import templates
from reverie.interfaces.web.translation import N_, _, gettext

MAX_BODY_BYTES = 4 << 20
MAX_UPLOAD_BYTES = 256 << 20

STATUS_BY_ERROR_TYPE: dict[type[Exception], int] = {
    errors.TooLarge: 413,
    errors.InvalidInput: 422,
    errors.NotAVault: 422,
    errors.NotFound: 404,
    errors.NotAllowed: 403,
    errors.ReverieError: 503,  # a busy or full disk, a missing model, a hub that is down
}
HANDLED_ERRORS = (errors.ReverieError, RequestValidationError, HTTPException, OverflowError)
TITLES = {
    400: N_("That didn't work"),
    401: N_("Sign in first"),
    403: N_("Not allowed"),
    404: N_("Nothing here"),
    405: N_("Nothing here"),
    413: N_("Too large"),
    422: N_("That didn't work"),
    503: N_("Unavailable"),
}
_MESSAGE_BY_STATUS = {
    404: N_("There is nothing at this address."),
    405: N_("This address only receives a form. Go back to the page that has it."),
    413: N_("A request may hold %(body_limit)s MiB, and an uploaded file %(upload_limit)s MiB."),
}
_TEXT_FIELD_NAMES = ("text", "question", "answer", "grounds")
# The pages that only a POST renders, with the page that contains their form.
FORM_PATHS_BY_RESULT_PATH = {"/forget/preview": "/forget", "/audit/verify": "/audit", "/audit/assess": "/audit"}


@dataclass
class Failure:
    error: str


def is_json_request(request: Request) -> bool:
    return request.scope["path"].split("/")[1:2] in (["api"], ["mcp"])


async def handle_error(request: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            first_error = error.errors()[0]
            field_name = ".".join(map(str, first_error["loc"][1:] or first_error["loc"]))
            status, message = 422, f"{field_name}: {first_error['msg']}."
            if not is_json_request(request):
                message = _("The field `%(name)s` is missing, or its value can't be used.", name=field_name)
        case HTTPException(status_code=status):
            message = error.detail
            if status in _MESSAGE_BY_STATUS and not (status == 405 and is_json_request(request)):
                message = _(
                    _MESSAGE_BY_STATUS[status], body_limit=MAX_BODY_BYTES >> 20, upload_limit=MAX_UPLOAD_BYTES >> 20
                )
        case OverflowError():
            status, message = 422, _("A number or a date is out of range.")
        case _:
            status, message = (
                next(code for error_type, code in STATUS_BY_ERROR_TYPE.items() if isinstance(error, error_type)),
                str(error),
            )
    response = build_error_response(request, status, message)
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def build_error_response(request: Request, status: int, message: str) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    if is_json_request(request):
        return Response(json.dumps({"error": message}), status, headers, "application/json")
    form = getattr(request.state, "form", {})
    page = templates.get_template("error.html").render(
        title=gettext(TITLES.get(status) or HTTPStatus(status).phrase),
        back_url=_find_back_url(request),
        submitted_form={
            "action": request.url.path,
            "fields": {name: value for name, value in form.items() if name != "csrf" and isinstance(value, str)},
        },
        message=message,
        submitted_texts=[
            form[name] for name in _TEXT_FIELD_NAMES if form.get(name)
        ],  # so that the person can copy their input
    )
    return HTMLResponse(page, status, headers)


def _find_back_url(request: Request) -> str:
    """Return the referring page on this server. The browser's history may hold a POST, which it can't show again."""
    if not (match := re.fullmatch(r"http://([^/]+)(/(?:[a-z].*)?)", request.headers.get("referer", ""))):
        return "/"
    return FORM_PATHS_BY_RESULT_PATH.get(match[2], match[2]) if match[1] == request.headers.get("host") else "/"
