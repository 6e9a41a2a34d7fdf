"""The JSON API: `POST /api/NAME` calls the facade's method of that name."""

from functools import cache

from fastapi import APIRouter, Security
from fastapi.security import HTTPBearer

from reverie.interfaces.web.api import files
from reverie.interfaces.web.api.endpoints import ENDPOINTS
from reverie.interfaces.web.api.routes import add_route
from reverie.interfaces.web.errors import Failure

ERROR_DESCRIPTIONS = {
    400: "The body can't be parsed, or the Host is not this machine",
    401: "No valid token",
    403: "The token's role may not do this",
    404: "No such thing, or none that this token may see",
    413: "Past a limit",
    422: "An argument can't be used",
    503: "The vault, the model or the hub is unavailable",
}


@cache
def build_router() -> APIRouter:
    router = APIRouter(
        prefix="/api",
        dependencies=[Security(HTTPBearer(auto_error=False))],  # for the document; the middleware checks the token
        responses={status: {"model": Failure, "description": text} for status, text in ERROR_DESCRIPTIONS.items()},
    )
    for endpoint in ENDPOINTS:
        add_route(router, endpoint)
    router.include_router(files.router)
    return router
