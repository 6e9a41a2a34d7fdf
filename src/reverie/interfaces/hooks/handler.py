"""Handles a hook event that needs the vault: enqueue the transcript, capture it, and inject context."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import reverie
from reverie import Actor, Vault, capture_queue, config, context, dream, filesystem
from reverie.interfaces.hooks import error_log
from reverie.interfaces.hooks.events import HookEvent, HookResponse
from reverie.scopes import find_branch, is_excluded, resolve_scope

MAX_CONTEXT_TOKENS = 2_400  # both clients move a longer context into a file that the model does not read
PREVIOUS_TURN_CAPTURE_SECONDS = 0.05  # a short prompt is read with it, and an interrupted turn is not yet captured
REVIEW_NOTICE_INTERVAL_SECONDS = 86_400
MAX_SHARED_OPENING_CHARS = 8_000  # a prompt's context must fit beside it in Hermes' 10,000 characters


class Timeouts(NamedTuple):
    lock_seconds: float  # waiting for another writer
    capture_seconds: float  # processing the capture queue


EVENT_TIMEOUTS = {
    "session_start": Timeouts(0.2, 0.5),
    "prompt": Timeouts(0.1, 0.0),
    "tool_failure": Timeouts(0.1, 0.0),
    "subagent_start": Timeouts(0.2, 0.0),
    "capture": Timeouts(1.0, 3.0),
    "session_end": Timeouts(0.3, 0.5),  # Codex allows three seconds for this event
    "probe": Timeouts(2.0, 0.0),
}


def handle_event(event: HookEvent) -> HookResponse:
    handler = HookHandler(event)
    with handler.log_errors():
        handler.handle_event()
    return handler.response


class HookHandler:
    def __init__(self, event: HookEvent) -> None:
        self.event, self.client, self.response = event, event.client.name, HookResponse()

    def handle_event(self) -> None:
        event, queue_entry = self.event, None
        if start_event := event.find_implied_session_start():
            (start_handler := HookHandler(start_event)).handle_event()
            self.response.opening_context = start_handler.response.context
            if len(self.response.opening_context) > MAX_SHARED_OPENING_CHARS:
                return
        if (timeouts := EVENT_TIMEOUTS.get(event.kind or "")) is None:
            return
        with self.log_errors():  # first, because opening the vault may fail
            queue_entry = self._enqueue_transcript()
        with reverie.open(wait=timeouts.lock_seconds) as vault:
            capture_seconds = timeouts.capture_seconds
            if event.kind == "prompt" and queue_entry and context.matcher.is_short_prompt(event.prompt):
                capture_seconds = PREVIOUS_TURN_CAPTURE_SECONDS
            if capture_seconds:
                with self.log_errors():
                    capture_queue.process_queue(
                        vault,
                        skip=not vault.settings.capture,
                        time_limit_seconds=capture_seconds,
                        first_entry=queue_entry,
                    )
            if event.kind == "session_start":
                self._sync_machines(vault)
                self._inject_context(vault, None)
                error_log.record_run(self.client)
                context.triggers.reset_markers(vault.store.sidecar_directory, event.session)
                context.trigger_files.refresh_files(vault.store, vault.actor)  # validity depends on the time too
                self._announce_pending_items(vault)
            elif event.kind == "subagent_start":
                self._inject_context(vault, None)
            elif event.kind == "prompt" and (prompt := event.prompt):
                self._inject_context(vault, prompt)
            elif event.kind == "tool_failure":
                self._inject_fix(vault)
            elif event.kind == "probe":
                vault.context(scope=resolve_scope(event.project_directory), record=False)
                self.response.vault_path = str(vault.path)
            elif event.kind in ("capture", "session_end"):
                context.injections.store_spooled_records(vault.store)
                self._sync_machines(vault)

    @contextmanager
    def log_errors(self) -> Iterator[None]:
        """Log and suppress an exception. Only the start of a session shows it to the person."""
        try:
            yield
        except Exception as error:
            description = error_log.log_error(f"{self.client} {self.event.name}", error)
            if self.event.kind == "session_start" and not isinstance(error, reverie.VaultBusy):
                self.response.notice = f"Reverie: {description} Run `reverie doctor` for details."

    def _sync_machines(self, vault: Vault) -> None:
        """A conversation that ends here must reach the next one that starts on another machine."""
        if filesystem.get_sync_membership_path(vault.store.sidecar_directory).exists():
            with self.log_errors(), suppress(reverie.VaultBusy):
                vault.sync_if_enabled(quick=True)

    def _enqueue_transcript(self) -> Path | None:
        transcript, project_directory = self.event.transcript_path, self.event.project_directory
        messages = self.event.messages
        if not (transcript or messages) or is_excluded(project_directory, config.load_settings().exclude):
            return None
        if messages:
            return capture_queue.enqueue_turn(messages, self.client, self.event.session, project_directory)
        transcript_path = Path(project_directory, Path(transcript).expanduser())
        return capture_queue.enqueue_transcript(str(transcript_path), self.client, project_directory)

    def _inject_context(self, vault: Vault, prompt: str | None) -> None:
        scope, settings = resolve_scope(self.event.project_directory), vault.settings
        budget = min(settings.start_budget if prompt is None else settings.prompt_budget, MAX_CONTEXT_TOKENS)
        agent_vault = vault.acting_as(Actor("agent", self.client, scope))
        session = self.event.session or None
        self.response.context = agent_vault.context(
            prompt,
            scope,
            budget,
            session=session,
            subagent=self.event.agent_id or ("subagent" if self.event.kind == "subagent_start" else None),
            client=self.client,
            quote=self._can_quote(vault),
            branch=find_branch(self.event.project_directory) if prompt is None else None,
        ).text
        if prompt and self._can_quote(vault) and dream.invitation.is_invitation_due(prompt):
            self.response.context = "\n".join(filter(None, [self.response.context, dream.invitation.INVITATION]))

    def _announce_pending_items(self, vault: Vault) -> None:
        """A proposed rule reaches no agent until it is approved, and the person doesn't see the context."""
        marker_path = error_log.get_log_directory() / "review.announced"
        is_recent = marker_path.exists() and time.time() - marker_path.stat().st_mtime < REVIEW_NOTICE_INTERVAL_SECONDS
        if not is_recent and not self.response.notice and (pending_count := vault.count_pending()):
            self.response.notice = f"Reverie: {pending_count} waiting for you in `reverie review`."
            filesystem.write_atomically(marker_path, "")

    def _inject_fix(self, vault: Vault) -> None:
        if self.event.error and self._can_quote(vault) and (scope := resolve_scope(self.event.project_directory)):
            agent_vault = vault.acting_as(Actor("agent", self.client, scope))
            self.response.context = agent_vault.find_fix(self.event.error, scope, session=self.event.session or None)

    def _can_quote(self, vault: Vault) -> bool:
        """A continued conversation needs no handoff, and one that is not captured gets no text from others."""
        is_continued, settings = self.event.source in ("resume", "compact", "fork"), vault.settings
        return settings.capture and not is_continued and not is_excluded(self.event.project_directory, settings.exclude)
