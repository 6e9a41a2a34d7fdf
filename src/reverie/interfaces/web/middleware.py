"""Authentication middleware: Host, Origin and token are checked before any route runs or any body is read."""

import re
from typing import Annotated

from fastapi import Depends
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import URL, MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reverie import ReverieError, Vault, authorization
from reverie.interfaces.web import errors, translation
from reverie.interfaces.web.sessions import Authenticator
from reverie.interfaces.web.translation import N_, _

# Any port, so that an SSH tunnel works.
LOOPBACK_HOST_PATTERN = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # under no-referrer, a browser posts forms with "Origin: null"
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
MISSING_TOKEN_MESSAGE = "Send a valid token as `Authorization: Bearer TOKEN`; `reverie token create` makes one."
NOT_SIGNED_IN_MESSAGE = N_("Open the link that `reverie serve` printed. A link works until that server stops.")


class AuthenticationMiddleware:
    def __init__(self, app: ASGIApp, authenticator: Authenticator) -> None:
        self.app, self.authenticator = app, authenticator

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        is_static = scope["path"].startswith("/static/")

        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Erased text must not remain in a browser's cache.
                MutableHeaders(scope=message).update(
                    SECURITY_HEADERS | {"Cache-Control": "no-cache" if is_static else "no-store"}
                )
            await send(message)

        request = Request(scope)
        chosen_language = request.cookies.get(translation.LANGUAGE_COOKIE_NAME)
        language = translation.select_language(chosen_language, request.headers.get("accept-language", ""))
        translation.current_language.set(translation.DEFAULT_LANGUAGE if errors.is_json_request(request) else language)
        response = _check_host_and_origin(request)
        if response is None and not is_static:
            try:
                response = await run_in_threadpool(self._authenticate_request, request)
            except ReverieError as error:
                response = await errors.handle_error(request, error)
        await (response or self.app)(scope, receive, send_with_security_headers)

    def _authenticate_request(self, request: Request) -> Response | None:
        """Store the caller's vault in `request.state`, or return the response that replaces the route's."""
        is_api_request = errors.is_json_request(request)
        cookie_name = f"reverie-{request.scope['server'][1]}"  # one for each port, so that two servers can run
        scheme, _separator, secret = request.headers.get("authorization", "").partition(" ")
        vault, session = None, None
        if scheme.lower() == "bearer":
            vault = self.authenticator.authenticate_secret(secret.strip())
        elif not is_api_request and request.method == "GET" and "token" in request.query_params:
            return self._sign_in(request, cookie_name)
        elif not is_api_request:
            vault, session = self.authenticator.authenticate_cookie(request.cookies.get(cookie_name, ""))
        if vault is None:
            return errors.build_error_response(
                request, 401, MISSING_TOKEN_MESSAGE if is_api_request else _(NOT_SIGNED_IN_MESSAGE)
            )
        if request.scope["path"] == "/mcp" and authorization.is_person(vault.actor):
            return errors.build_error_response(
                request, 403, "A model must not speak as the person; give MCP an agent's token."
            )
        request.state.vault, request.state.session = vault, session
        return None

    def _sign_in(self, request: Request, cookie_name: str) -> Response:
        if (session := self.authenticator.sign_in(request.query_params["token"])) is None:
            return errors.build_error_response(request, 401, _(NOT_SIGNED_IN_MESSAGE))
        remaining_query = URL(query=request.scope["query_string"].decode("latin-1")).remove_query_params("token").query
        path = "/" + request.scope["path"].lstrip("/\\")  # "//host" would redirect to another site
        response = RedirectResponse(f"{path}?{remaining_query}" if remaining_query else path, 303)
        response.set_cookie(cookie_name, session.cookie, httponly=True, samesite="strict")
        return response


def _check_host_and_origin(request: Request) -> Response | None:
    host = request.headers.get("host", "").lower()
    if not LOOPBACK_HOST_PATTERN.fullmatch(host):
        return errors.build_error_response(request, 400, _("This server answers only to 127.0.0.1 and localhost."))
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return errors.build_error_response(request, 403, _("Requests from other sites are refused."))
    return None


async def _get_request_vault(request: Request) -> Vault:
    vault: Vault = request.state.vault
    return vault


RequestVault = Annotated[Vault, Depends(_get_request_vault)]
