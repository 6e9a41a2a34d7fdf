"""Handles the events around a tool call. They occur many times a turn, so only a diagnostic opens the vault."""

from reverie import context, conversations, filesystem, scopes
from reverie.interfaces import hooks
from reverie.interfaces.hooks.events import HookEvent, HookResponse


def handle_event(event: HookEvent) -> HookResponse:
    if event.kind == "before_tool":
        return _match_triggers(event)
    if conversations.error_signatures.extract_signature(event.error):
        return hooks.handler.handle_event(event)
    return HookResponse()


def _match_triggers(event: HookEvent) -> HookResponse:
    response, vault_path = HookResponse(), filesystem.get_vault_directory() / "default.db"
    sidecar_directory = filesystem.get_sidecar_directory(vault_path.resolve())
    if not (filesystem.get_trigger_directory(sidecar_directory).is_dir() and vault_path.exists()):
        return response
    call = context.triggers.ToolCall(event.command, event.file_paths, event.working_directory, event.project_directory)
    text, is_denied = context.triggers.handle_tool_call(
        sidecar_directory,
        call,
        scopes.resolve_scope(event.project_directory),
        event.client.name,
        context.spool.make_session_key(event.session, event.agent_id),
        can_deny=not event.is_read_only,
        can_remind=event.accepts_context,
    )
    response.denial, response.context = (text, "") if is_denied else ("", text)
    return response
