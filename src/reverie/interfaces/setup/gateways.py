"""Chat gateways. An MCP server cannot tell who wrote to the agent, so it must not serve one that admits others."""

import os
from typing import Any

from reverie.errors import InvalidInput
from reverie.interfaces.clients import CLIENTS
from reverie.interfaces.clients.declarations import HERMES_GATEWAY_VARIABLE
from reverie.interfaces.setup.config_files import open_document

_SHARED_CHANNEL_KEYS = ("defaults", "modelByChannel")  # entries of `channels` that are not channels


def find_refusal_reason(agent: str) -> str | None:
    """Return why the MCP server must not serve `agent`, or None if only the person can write to it."""
    if agent == "hermes" and os.environ.get(HERMES_GATEWAY_VARIABLE) == "1":
        return "Other people may write to Hermes' gateway, so Reverie serves only its terminal sessions."
    if agent != "openclaw":
        return None
    client = CLIENTS[agent]
    try:
        with open_document(client.mcp_file, client) as document:
            channels = document.get_value(["channels"]).items()
            open_names = [name for name, channel in channels if name not in _SHARED_CHANNEL_KEYS and _is_open(channel)]
    except InvalidInput as error:
        return f"Reverie cannot check who may write to OpenClaw. {error}"
    if not open_names:
        return None
    return (
        f"Other people may write to OpenClaw through {', '.join(open_names)}, so Reverie serves it nothing. Each "
        'channel needs dmPolicy "allowlist", only you in allowFrom, and groupPolicy "disabled".'
    )


def _is_open(channel: Any) -> bool:
    if not isinstance(channel, dict):
        return True
    if channel.get("enabled") is False:
        return False
    if isinstance(accounts := channel.get("accounts"), dict) and accounts:  # each overrides the channel's settings
        defaults = channel | {"accounts": None}
        if any(not isinstance(account, dict) or _is_open(defaults | account) for account in accounts.values()):
            return True
    senders = channel.get("allowFrom")
    has_one_sender = isinstance(senders, list) and len(senders) == 1 and senders != ["*"]
    is_private = channel.get("dmPolicy") == "disabled" or (channel.get("dmPolicy") == "allowlist" and has_one_sender)
    return not is_private or channel.get("groupPolicy") != "disabled"
