"""Asks the person to decide a review item during the tool call, if the client supports form elicitation.

The item is in the review queue before the form is sent, so an unanswered form loses nothing.
"""

import json
from collections.abc import Callable
from contextlib import suppress

from anyio import to_thread
from mcp.server.mcpserver import Context
from mcp.shared.exceptions import MCPError
from mcp.types import ElicitRequest, ElicitRequestFormParams, ElicitResult, InputRequiredResult

from reverie import Vault
from reverie.interfaces.mcp.errors import translate_errors
from reverie.interfaces.mcp.responses import ConsentRequest, Response
from reverie.serialization import to_json

_FORM_SCHEMA = {
    "type": "object",
    "properties": {"decision": {"type": "string", "title": "Your decision", "enum": ["approve", "reject", "later"]}},
    "required": ["decision"],
}
# From this protocol version on, a server cannot send requests: it returns the form, and the client repeats the call.
_INPUT_REQUIRED_PROTOCOL_VERSION = "2026-07-28"


async def run_with_consent(
    ctx: Context,
    operation: Callable[[], tuple[Response, ConsentRequest | None]],
    get_person_vault: Callable[[], Vault] | None,
) -> str | InputRequiredResult:
    """Run `operation` once, and send the consent request that it returns, if any, to the person."""
    reply: object = None
    if ctx.request_state:  # sealed by the SDK, so the client cannot substitute another item
        response, item_id = json.loads(ctx.request_state)
        reply = (ctx.input_responses or {}).get("consent")
    else:
        response, consent_request = await to_thread.run_sync(operation)
        if consent_request is None or get_person_vault is None or not _can_show_forms(ctx):
            return to_json(response)
        item_id, message = consent_request
        if (ctx.protocol_version or "") >= _INPUT_REQUIRED_PROTOCOL_VERSION:
            request = ElicitRequest(params=ElicitRequestFormParams(message=message, requested_schema=_FORM_SCHEMA))
            return InputRequiredResult(input_requests={"consent": request}, request_state=to_json([response, item_id]))
        with suppress(MCPError):
            reply = await ctx.session.elicit_form(message, _FORM_SCHEMA, related_request_id=ctx.request_id)
    if get_person_vault and isinstance(reply, ElicitResult) and reply.action == "accept":
        decision = (reply.content or {}).get("decision")
        response = await to_thread.run_sync(_apply_decision, get_person_vault, item_id, decision, response)
    return to_json(response)


def _can_show_forms(ctx: Context) -> bool:
    capability = ctx.client_capabilities.elicitation if ctx.client_capabilities else None
    return capability is not None and (capability.form is not None or capability.url is None)


def _apply_decision(
    get_person_vault: Callable[[], Vault], item_id: str, decision: object, response: Response
) -> Response:
    if decision not in ("approve", "reject"):
        return response
    with translate_errors():
        vault = get_person_vault()
        verdict = vault.approve(item_id) if decision == "approve" else vault.reject(item_id)
    response = response | {"outcome": "approved by the person" if decision == "approve" else "rejected by the person"}
    del response["note"]
    if verdict.memory:
        response |= {"status": verdict.memory.status, "confirmed": verdict.memory.confirmed}
    return response
