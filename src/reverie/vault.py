"""The facade. Each method authorizes the actor, then delegates to a package that is loaded on first use."""

# Some methods have a package's name (`dream`, `context`). String annotations resolve in the module, not the class.
from __future__ import annotations

import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from reverie import (
    audit,
    authorization,
    backup,
    capture_queue,
    config,
    context,
    conversations,
    database,
    diagnostics,
    dream,
    erasure,
    guidance,
    importers,
    memories,
    retrieval,
    sharing,
    storage,
    study,
    sync,
)
from reverie.errors import InvalidInput, NotFound, ReverieError
from reverie.filesystem import get_study_path
from reverie.sharing import hub
from reverie.storage import notes, records, statistics
from reverie.storage.clock import get_vault_time
from reverie.storage.memories import find_memory, list_memories, list_memories_valid_at
from reverie.storage.messages import find_message, list_turns_around
from reverie.storage.notes import UNFINISHED, has_notes
from reverie.storage.store import Store
from reverie.types import (
    Actor,
    Anchor,
    Hit,
    Kind,
    Memory,
    Message,
    Mode,
    Proposal,
    Remembered,
    Status,
    StoredMessage,
    Tier,
)

File = str | os.PathLike[str]


class Vault:
    """One person's memory. Created by `reverie.open`; safe to share between threads.

    Every method can raise `StorageError`, and every write raises `NotAllowed` for a reader, or for an agent outside
    its own project and the global scope. A read of `scope` covers that project and the global scope; `all_scopes`
    covers every scope that the actor may read. A `limit` of -1 means no limit.
    """

    def __init__(self, store: Store, actor: Actor, settings: config.Settings | None = None) -> None:
        self.store = store
        self.actor = actor
        self._fixed_settings = settings
        self._settings_path = config.get_settings_path()
        for listener in guidance.generated_files.refresh_after_commit, context.trigger_files.refresh_after_commit:
            if listener not in store.commit_listeners:
                store.commit_listeners.append(listener)

    @property
    def path(self) -> Path:
        """The vault's file."""
        return self.store.path

    @property
    def settings(self) -> config.Settings:
        """The settings passed to `reverie.open`, or else the current content of config.toml."""
        return self._load_settings()

    def acting_as(self, actor: Actor) -> Self:
        """Return another handle on the same open vault, whose calls are made as `actor`.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("act as someone else")
        return type(self)(self.store, actor, self._fixed_settings)

    def close(self) -> None:
        """Close the vault and its mounts, for every handle on it."""
        sharing.integration.close_mounts(self.store)
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Messages and imports

    def ingest(self, messages: Iterable[Message]) -> importers.ingestion.Ingested:
        """Store `messages`. Those already stored are skipped, so a failed call can be repeated.

        Raises: NotAllowed unless called by the person; InvalidInput for an invalid message.
        """
        self._require_person("store messages")  # an agent could otherwise forge the person's messages
        return importers.ingestion.ingest_messages(self.store, self.actor, messages)

    def import_path(
        self,
        path: str | os.PathLike[str],
        *,
        scope: str | None = None,
        progress: importers.report.ProgressCallback | None = None,
        again: bool = False,
        uploaded: bool = False,
    ) -> importers.report.ImportReport:
        """Import what is new in the file, directory or zip archive `path`.

        Args:
            scope: Overrides the scopes recorded in the files.
            progress: Called as the import advances.
            again: Read every file from its start.
            uploaded: `path` is a temporary copy of one file. Its name and content identify it, and a format that
                takes its project from the file's location requires `scope`.
        Raises: NotAllowed unless called by the person; InvalidInput for an invalid `scope`.
        """
        self._require_person("import conversations")
        return importers.ingestion.import_path(
            self.store,
            self.actor,
            self.settings,
            Path(path),
            self.import_export,
            scope=scope,
            progress=progress,
            again=again,
            uploaded=uploaded,
        )

    def capture(
        self,
        transcript: str | os.PathLike[str],
        client: str,
        *,
        skip: bool = False,
        seconds: float = math.inf,
        project_directory: str = "",
    ) -> importers.report.ImportReport:
        """Store the new part of `client`'s live `transcript`. A missing file counts as empty.

        Args:
            skip: Discard the new part, so that no later capture or import stores it.
            seconds: The time limit for reading.
            project_directory: Used if the transcript does not name its project.
        Raises: NotAllowed unless called by the person; InvalidInput for an unknown `client`.
        """
        self._require_person("import conversations")
        path = Path(transcript).expanduser()
        return importers.ingestion.capture_transcript(
            self.store,
            self.actor,
            self.settings,
            path,
            client,
            skip=skip,
            time_limit_seconds=seconds,
            project_directory=project_directory,
        )

    # Reading records

    def get(self, id: str) -> Memory | StoredMessage | None:
        """Return the memory, message or shared memory `id`, or None if it is missing or unreadable."""
        if not sharing.integration.is_shared_id(id):
            return self._find_local_record(id)
        with suppress(NotFound):
            return self._get_shared_memory(id)
        return None

    def conversation(self, id: str, turns: int = 3) -> list[StoredMessage]:
        """Return the message `id` with up to `turns` messages on each side; empty if it is missing or unreadable."""
        message = self._filter_record(find_message(self.store, id))
        return list_turns_around(self.store, message, turns) if message else []

    def list_conversations(
        self,
        scope: str | None = None,
        *,
        all_scopes: bool = False,
        since: datetime | None = None,
        until: datetime | None = None,
        file: str | None = None,
        client: str | None = None,
        limit: int = 20,
        offset: int = 0,
    ) -> list[conversations.catalog.Conversation]:
        """Return `limit` conversations of `scope` or `all_scopes`, the most recently active first, from `offset`.

        Args:
            since, until: Only those with a message in this period.
            file: Only those that changed this file or directory, given relative to the project's root or by name.
            client: Only those recorded by this client, such as "codex".
        Raises: InvalidInput for a negative `offset`.
        """
        scopes = self._resolve_scopes(scope, all_scopes)
        with self.store.snapshot():
            return conversations.catalog.list_conversations(
                self.store, scopes, since=since, until=until, file=file, client=client, limit=limit, offset=offset
            )

    def read_conversation(self, id: str) -> conversations.reading.Transcript:
        """Return a whole conversation, with the memories drawn from it and its injection records.

        Args:
            id: The conversation's id, the id of any of its messages, or its session.
        Raises: NotFound if `id` is missing or unreadable.
        """
        with self.store.snapshot():
            transcript = conversations.reading.read_conversation(self.store, self._get_readable_scopes(), id)
            transcript.memories = self._filter_memories(transcript.memories)
        return transcript

    def find_fix(self, error: str, scope: str, *, session: str | None = None, now: datetime | None = None) -> str:
        """Return text for an agent on how `error` was solved in the project `scope`; empty for a new or unsolved error.

        Args:
            error: The output of a failed tool call.
            session: Each session receives a fix once, and none from its own messages.
            now: Only earlier occurrences count; by default, the current time.
        """
        now = now or database.get_current_time()
        if not (quotation := self._find_quotation(error, scope, session, None, now)):
            return ""
        if authorization.can_write(self.actor):
            context.quotations.record_quotation(self.store, self.actor, quotation, scope, session, now)
        return context.quotations.append_quotation("", quotation)[0]

    def scopes(self) -> list[str]:
        """Return the non-empty project scopes that the actor may read, including mounted ones."""
        readable_scopes = self._get_readable_scopes()
        names = [
            name
            for name in statistics.list_scope_names(self.store)
            if readable_scopes is None or name in readable_scopes
        ]
        if self._has_mounts():
            return sorted({*names, *sharing.mounts.list_shared_scopes(self.store, readable_scopes)})
        return names

    def status(self) -> memories.overview.Overview:
        """Return the file's size and format, and the record counts of the readable scopes."""
        overview = memories.overview.build_overview(self.store, self._get_readable_scopes())
        if authorization.is_person(self.actor) and sync.integration.is_member(self.store):
            overview.sync = self.sync_status()
        return overview

    def history(self, id: str) -> memories.history.History:
        """Return the versions of the memory `id`, with its predecessors and successors.

        Raises: NotFound if `id` is missing or unreadable.
        """
        with self.store.snapshot():
            result = memories.history.get_history(self.store, self._get_memory(id).id)
            result.versions = self._filter_memories(result.versions)
            result.lineage = self._filter_memories(result.lineage)
        return result

    def entity(
        self, name: str, scope: str | None = None, *, all_scopes: bool = False, limit: int = 500
    ) -> memories.entities.Entity:
        """Return the timeline of the entity `name` in `scope` or `all_scopes`, with up to `limit` memories.

        The result has the exchanges that discuss the entity, and an observation if enough memories mention it.

        Raises: NotFound if no readable record mentions `name`.
        """
        with self.store.snapshot():
            result = memories.entities.find_entity(
                self.store, name, self._resolve_scopes(scope, all_scopes), max(limit, 1)
            )
            if result is None:
                raise NotFound("No readable record mentions that name; `reverie entity` lists the known names.")
            result.timeline = self._filter_memories(result.timeline)
        return result

    def entities(
        self, scope: str | None = None, *, all_scopes: bool = False, limit: int = 50, recent: int | None = None
    ) -> list[memories.entity_ranking.EntityCount]:
        """Return the `limit` most mentioned entities in the memories and conversations of `scope` or `all_scopes`.

        Args:
            recent: Count mentions in only this many of the newest memories, and in fewer messages.
        """
        return memories.entity_ranking.list_entities(self.store, self._resolve_scopes(scope, all_scopes), limit, recent)

    def index(
        self, progress: Callable[[int, int], None] | None = None, *, rebuild: bool = False, wait: bool = True
    ) -> retrieval.indexer.Indexed:
        """Embed the records that have no vector, then run the comparisons that need vectors.

        If the model is unavailable, the result's `problem` gives the reason.

        Args:
            progress: Called with the completed count and the total count.
            rebuild: Rebuild the indexes from the records.
            wait: If false, return immediately while another process is indexing.
        Raises: NotAllowed for a reader, and for `rebuild` unless called by the person.
        """
        if rebuild:
            self._require_person("rebuild the indexes")
        authorization.require_write_access(self.actor)
        self.store.continue_migration(math.inf if wait else storage.connection.MIGRATION_TIME_LIMIT_SECONDS)
        result = retrieval.indexer.index_records(
            self.store,
            self.settings,
            lambda memory_ids: memories.reconciliation.reconcile_embedded_memories(self.store, memory_ids),
            progress,
            rebuild=rebuild,
            wait=wait,
        )
        if sharing.integration.is_hub_member(self.store) and not result.problem:
            sharing.mounts.index_mirror(self.store, self.settings, result, progress, rebuild, wait)
        return result

    # Writing memories

    def remember(
        self,
        text: str,
        kind: Kind = "fact",
        *,
        scope: str | None = None,
        observed_at: datetime | None = None,
        valid_to: datetime | None = None,
        key: str | None = None,
        supersedes: str | None = None,
        confidence: float | None = None,
        quote: str | None = None,
        anchors: Sequence[tuple[str, str]] = (),
        reference: str | None = None,
        when: str | None = None,
        cues: Sequence[str] = (),
        examples: Sequence[str] = (),
        paths: Sequence[str] = (),
        commands: Sequence[str] = (),
        enforce: bool = False,
    ) -> Remembered:
        """Store `text` as a memory of `kind`. The person's is confirmed; an agent's is a draft or pending review.

        Args:
            scope: The project; None is the global scope.
            observed_at: When it was stated; by default, now.
            valid_to: When it stops being valid.
            key: Names what the memory is about; a newer memory with the same key replaces it.
            supersedes: The id of the memory that it replaces.
            confidence: From 0 to 1; by default 1 for the person and 0.8 for an agent.
            quote: The person's words that support it.
            anchors: Pairs of a supporting record's id and a quote from that record.
            reference: An external source, such as a URL.
            when: The condition under which it applies.
            cues: Additional search terms.
            examples: Prompts that need it.
            paths: Globs, relative to the project's root. A tool call on a matching file receives the memory.
            commands: Prefixes of shell commands. A tool call that runs a matching command receives the memory.
            enforce: Deny the matching tool calls, with the memory as the reason.
        Raises: InvalidInput for an invalid value or a secret; NotFound for an unknown anchor or `supersedes`;
            NotAllowed for `enforce` unless called by the person.
        """
        with self._begin_write(scope) as tx:
            memory = memories.operations.build_memory(
                self.actor,
                text,
                kind,
                scope=scope,
                observed_at=tx.now if observed_at is None else observed_at,
                valid_to=valid_to,
                key=key,
                confidence=confidence,
                anchors=[self._create_anchor(tx, record_id, quoted_text) for record_id, quoted_text in anchors],
                quote=quote,
                reference=reference,
                when=when,
                cues=cues,
                detail=memories.triggers.apply_triggers(
                    {}, self.actor, paths=paths, commands=commands, examples=examples, enforce=enforce
                ),
            )
            if supersedes:
                authorization.require_write_access(self.actor, self._get_memory(supersedes).scope)
            result = memories.writer.write_memory(tx, memory, [supersedes] if supersedes else [])
        result.memory = self._filter_anchors(result.memory)
        neighbours = memories.neighbours.list_neighbours(self.store, self.settings, result.memory)
        related = {other.id: other for other in (*result.related, *neighbours)}
        result.related = [self._filter_anchors(other) for other in related.values()]
        return result

    def edit(
        self,
        id: str,
        text: str | None = None,
        *,
        kind: Kind | None = None,
        observed_at: datetime | None = None,
        examples: Sequence[str] | None = None,
        paths: Sequence[str] | None = None,
        commands: Sequence[str] | None = None,
        enforce: bool | None = None,
    ) -> Memory:
        """Write a new version of the memory `id` with another `text` or `kind`, stated at `observed_at`.

        The person's edit confirms an active memory. An agent's edit of a confirmed memory becomes a proposal.
        `examples`, `paths`, `commands` and `enforce` replace the values given to `remember`; None keeps them.
        Without `text`, the person's `observed_at` corrects the date of a memory that was never reworded or replaced.

        Raises: NotFound for an unknown `id`; InvalidInput for an invalid value or a memory that is no longer valid;
            NotAllowed for a core block that is closed to the actor, and if an agent changes what is enforced.
        """
        with self._begin_write(self._get_memory(id).scope) as tx:
            memory = self._get_memory(id)
            if memory.pinned:
                authorization.require_block_edit_access(self.actor, self._load_settings, memory)
            if text is None and observed_at and authorization.is_person(self.actor):
                memory = memories.editing.redate_memory(tx, memory, observed_at)
            changes: dict[str, Any] = {"text": memory.text if text is None else text, "kind": kind or memory.kind}
            changes["detail"] = memories.triggers.apply_triggers(
                memory.detail, self.actor, paths=paths, commands=commands, examples=examples, enforce=enforce
            )
            edited = memories.editing.edit_memory(tx, memory, changes, observed_at)
        return self._filter_anchors(edited)

    def retire(self, id: str, *, at: datetime | None = None, reason: str = "") -> Memory:
        """End the validity of the memory `id` at `at` (by default, now). It remains in the history.

        An agent retires only its own drafts; for any other memory it creates a review request with `reason`.

        Raises: NotFound for an unknown `id`.
        """
        with self._begin_write(self._get_memory(id).scope) as tx:
            memories.operations.retire_or_request(tx, self.actor, self._get_memory(id), at, reason)
        return self._get_memory(id)

    def reinstate(self, id: str) -> Memory:
        """Return the superseded, retired or rejected memory `id` to its previous status: active or pending.

        An active memory that had replaced it stays, and the two enter the review queue as a conflict.

        Raises: NotAllowed unless called by the person; NotFound for an unknown `id`; InvalidInput if the memory, or
            one with the same text, is active or pending.
        """
        self._require_person("reinstate a memory")
        with self._begin_write() as tx:
            return memories.reinstatement.reinstate_memory(tx, self._get_memory(id))

    def vote(self, id: str, agree: bool = True, *, record: str | None = None, reference: str | None = None) -> Memory:
        """Count a `record` or an external `reference`, once, for the memory `id`, or against it unless `agree`.

        Raises: NotAllowed unless called by the person; NotFound for an unknown `id`.
        """
        self._require_person("vote")
        with self._begin_write() as tx:
            memory = self._get_memory(id)
            return memories.votes.add_vote(tx, memory, Anchor(record, reference=reference), agree) or memory

    def alias(self, alias: str, name: str) -> str:
        """Make `alias` another name of the entity `name`, merging the two. Return the decision id, for `undo`.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("add an alias")
        with self._begin_write() as tx:
            return memories.entities.add_alias(tx, alias, name)

    def blocks(self, scope: str | None = None) -> list[Memory]:
        """Return the core blocks of `scope` and of the global scope."""
        return context.builder.list_blocks(self.store, self._resolve_scopes(scope) or ())

    def set_block(self, name: str, text: str, *, scope: str | None = None, open: bool | None = None) -> Memory:
        """Create or replace the core block `name` in `scope` with `text`. `retire` removes a block.

        Args:
            open: Whether an agent may edit the block at high autonomy; None keeps the current value.
        Raises: NotAllowed if an agent creates or opens a block, or edits a closed one; InvalidInput for an invalid
            `name`; TooLarge for a long `text`.
        """
        with self._begin_write(scope) as tx:
            block = storage.memories.find_block(self.store, name, scope)
            if block is None or open is not None:
                self._require_person("create or open a core block")
            if block is None:
                return memories.blocks.create_block(tx, name, text, scope or None, bool(open))
            block = self.edit(block.id, text)
            return block if open is None else tx.update_memory(block.id, detail=block.detail | {"open": open})

    # Review

    def pending(self, limit: int = -1) -> list[memories.review.Review]:
        """Return up to `limit` items of the review queue, from every readable scope."""
        with self.store.snapshot():
            items = memories.review.list_review_items(self.store, self._get_readable_scopes(), limit)
            for item in items:
                item.targets = [readable for target in item.targets if (readable := self._filter_record(target))]
                item.memory = self._filter_record(item.memory)
                item.anchors = item.memory.anchors if item.memory else item.anchors
        return items

    def count_pending(self) -> int:
        """Return the number of review items in the readable scopes."""
        return statistics.count_pending_reviews(self.store, self._get_readable_scopes())

    def approve(
        self, id: str, *, text: str | None = None, scope: str | None = None, everywhere: bool = False
    ) -> memories.review.Verdict:
        """Confirm the proposal or draft `id`, grant the request `id`, or keep the new memory of the conflict `id`.

        Args:
            text: Replaces a proposed memory's text.
            scope: Moves a proposed memory to this project.
            everywhere: Moves a proposed memory to the global scope.
        Raises: NotAllowed unless called by the person; NotFound for an unknown `id`; InvalidInput if an item that is
            not a proposed memory is edited.
        """
        self._require_person("approve")
        return memories.operations.approve_item(
            self.store, self.actor, id, self._erase_records, text=text, scope=scope, everywhere=everywhere
        )

    def reject(self, id: str) -> memories.review.Verdict:
        """Reject the proposal, draft or request `id`, or keep the old memory of the conflict `id`.

        Raises: NotAllowed unless called by the person; NotFound for an unknown `id`.
        """
        self._require_person("reject")
        with self._begin_write() as tx:
            return memories.operations.reject_item(tx, id)

    def conflicts(
        self, scope: str | None = None, *, all_scopes: bool | None = None, limit: int = -1
    ) -> list[memories.conflicts.Conflict]:
        """Return up to `limit` open conflicts, newest first. `all_scopes` defaults to true if `scope` is None."""
        scopes = self._resolve_scopes(scope, scope is None if all_scopes is None else all_scopes)
        with self.store.snapshot():
            return [
                replace(conflict, old_memory=old_memory, new_memory=new_memory)
                for conflict in memories.conflicts.list_conflicts(self.store, scopes, limit)
                if (old_memory := self._filter_record(conflict.old_memory))
                and (new_memory := self._filter_record(conflict.new_memory))
            ]

    def resolve(
        self, id: str, keep: Literal["old", "new", "both"] | None = None, *, text: str | None = None
    ) -> memories.resolution.Resolution:
        """Resolve the conflict `id`: `keep` one memory or both, or replace both with `text`.

        Raises: NotAllowed unless called by the person; NotFound for an unknown `id`; InvalidInput unless exactly one
            of `keep` and `text` is given.
        """
        self._require_person("resolve a conflict")
        with self._begin_write() as tx:
            return memories.resolution.resolve_conflict(tx, id, keep, text)

    def decisions(self, limit: int = 50, *, actions: Sequence[str] = ()) -> list[notes.Note]:
        """Return the `limit` newest decisions. A note's `key` is the action; its body has the basis and change set.

        Args:
            actions: Only the decisions with one of these actions, such as "supersede".
        Raises: NotAllowed unless called by the person.
        """
        self._require_person("read the decisions")
        return notes.list_notes(self.store, "decision", key=actions or None, limit=limit)

    def undo(self, decision: str) -> memories.undo.Undone:
        """Revert the decision with the id `decision` by writing new versions.

        Raises: NotAllowed unless called by the person; NotFound for an unknown `decision`.
        """
        self._require_person("undo")
        with self._begin_write() as tx:
            result = memories.undo.undo_decision(tx, decision)
            dream.run_log.complete_rollback_undo(tx, result)
            return result

    # Dreams, rules and skills

    def gather(self, limit: int | None = None) -> list[dream.types.Evidence]:
        """Return the evidence that the next dream would read. `limit` replaces the token budget.

        Raises: InvalidInput for a negative `limit`.
        """
        if limit is not None and limit < 0:
            raise InvalidInput(f"limit must not be negative; received {limit}.")
        return self._create_dreamer().list_evidence(limit)

    def brief(self, *, since: datetime | None = None) -> dream.types.Brief:
        """Return the prompt with which the caller acts as the learner. Pass its `id` to `dream` with the proposals.

        Args:
            since: Read the evidence from this time on, even if it was processed before.
        Raises: NotAllowed for a reader.
        """
        authorization.require_write_access(self.actor)
        return self._create_dreamer().issue_brief(self.actor, since)

    def dream_due(self, now: datetime | None = None) -> str | None:
        """Return the reason why a dream is due at `now` (by default, the current time), or None."""
        return dream.triggers.find_due_reason(self.store, self.settings, now or database.get_current_time())

    def dream_if_due(self) -> dream.types.Run | None:
        """Dream over all scopes if a dream is due and no other is running.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("start a timed dream")
        if self.dream_due():
            with suppress(dream.runner.DreamLockError):
                if dream.backlog.get_learner_type(self.settings.learner) == "local":
                    return self.dream()
                runs = self._create_dreamer().run_until_read(self.settings.learner, None, None, has_daily_limit=True)
                return next((run for run in reversed(runs) if run.status != "capped"), runs[0])
        return None

    def estimate_dream(self, learner: str | None = None, *, since: datetime | None = None) -> dream.types.Estimate:
        """Return the turns and tokens that `dream_all` would send, for the same `learner` and `since`.

        Raises: NotAllowed unless called by the person; InvalidInput unless `learner` is a language model.
        """
        self._require_person("estimate a dream's cost")
        return self._create_dreamer().estimate_cost(learner or self.settings.learner, since)

    def dream_all(
        self,
        learner: str | None = None,
        *,
        since: datetime | None = None,
        progress: Callable[[dream.types.Run], object] | None = None,
    ) -> list[dream.types.Run]:
        """Dream until everything is read, newest first, whatever `dream_tokens_per_day` is. Return the runs.

        Each run is committed and then passed to `progress`, so a later call resumes after a failure or an interrupt.

        Args:
            learner: Overrides the `learner` setting.
            since: Leave older messages unread.
        Raises: NotAllowed unless called by the person.
        """
        self._require_person("read the whole history")
        learner = learner or self.settings.learner
        return self._create_dreamer().run_until_read(learner, since, progress, has_daily_limit=False)

    def dream_log(self, limit: int = 20) -> list[dream.types.Run]:
        """Return the `limit` newest dream runs.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("read the dream log")
        return dream.run_log.list_runs(self.store, limit)

    def rollback(self, run_id: str, *, dry_run: bool = False) -> dream.types.Rollback:
        """Revert the dream `run_id` by writing new versions. Memories changed since are skipped and listed.

        `undo` reverts the result's `decision`. With `dry_run`, report the result and store nothing.

        Raises: NotAllowed unless called by the person; NotFound for an unknown `run_id`.
        """
        self._require_person("roll a dream back")
        return dream.run_log.roll_back_run(self.store, self.actor, run_id, dry_run=dry_run)

    def dream_again(self, run_id: str) -> dream.types.Run:
        """Mark the evidence of the rolled-back dream `run_id` as unprocessed, and run the configured learner.

        Raises: NotAllowed unless called by the person; NotFound for an unknown `run_id`; InvalidInput unless the
            dream is rolled back.
        """
        self._require_person("repeat a dream")
        with dream.runner.acquire_dream_lock(self.store), self._begin_write() as tx:
            evidence_ids = dream.run_log.release_evidence(self.store, run_id)
            dream.backlog.requeue_messages(tx, dream.backlog.get_learner_type(self.settings.learner), evidence_ids)
        return self.dream()

    def feedback(
        self, signal: str, memory_id: str | None = None, *, text: str = "", scope: str | None = None
    ) -> dream.feedback.Feedback:
        """Record feedback, with an optional `text`, on the memory `memory_id` or else in `scope`.

        Args:
            signal: "approve", "reject" or "correct"; for an injected memory, "helpful" or "harmful".
        Raises: InvalidInput for an unknown `signal`; NotFound for an unknown `memory_id`.
        """
        with self._begin_write(self._get_memory(memory_id).scope if memory_id else scope) as tx:
            result = dream.feedback.record_feedback(
                tx, signal, self._get_memory(memory_id) if memory_id else None, text, scope
            )
        result.memory = self._filter_record(result.memory)
        return result

    def reflect(
        self, question: str, *, scope: str | None = None, all_scopes: bool = False, propose: bool = False
    ) -> dream.reflection.Reflection:
        """Return the evidence on `question` in `scope` or `all_scopes`, grouped and in chronological order.

        If the learner is a language model, the result includes its answer; `propose` submits that for review.
        """
        return self._answer_question(question, question, scope, all_scopes, propose=propose)

    def summarize_entity(
        self, name: str, scope: str | None = None, *, all_scopes: bool = False
    ) -> dream.reflection.Reflection:
        """Ask the learner for a neutral summary of the entity `name`, from the records of `scope` or `all_scopes`.

        The summary is the result's `answer`, which is None without a language model. It is never stored.

        Raises: NotFound if no readable record mentions `name`.
        """
        entity = self.entity(name, scope, all_scopes=all_scopes)
        question = dream.answering.SUMMARY_QUESTION.format(name=entity.name)
        return self._answer_question(question, " ".join([entity.name, *entity.aliases]), scope, all_scopes)

    def _answer_question(
        self, question: str, query: str, scope: str | None, all_scopes: bool, *, propose: bool = False
    ) -> dream.reflection.Reflection:
        limit = dream.answering.HITS_PER_TIER
        hits = self.recall(query, scope, all_scopes=all_scopes, tier="memory", limit=limit)
        hits += self.recall(query, scope, all_scopes=all_scopes, tier="message", limit=limit)
        return dream.answering.answer_question(
            self.store,
            self.settings,
            question,
            hits,
            readable_scopes=self._get_readable_scopes(),
            dream_scopes=authorization.get_dream_scopes(self.store, self.actor, self._load_settings),
            can_use_model=authorization.can_write(self.actor),
            propose=propose,
        )

    def rules(
        self, scope: str | None = None, *, all_scopes: bool = False, limit: int = -1
    ) -> list[dream.rule_statistics.RuleStanding]:
        """Return up to `limit` valid rules of `scope` or `all_scopes` with their statistics, strongest first."""
        return [
            replace(rule, memory=memory)
            for rule in dream.rule_statistics.list_rule_statistics(
                self.store, self._resolve_scopes(scope, all_scopes), limit
            )
            if (memory := self._filter_record(rule.memory))
        ]

    def sync_rules(self, scope: str | None = None) -> guidance.rules.RuleFile:
        """Write the approved rules of `scope` to its generated Markdown file, which then follows every change.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("write the rule files")
        with self._begin_write():  # the write lock excludes an erasure between reading a rule and writing its file
            return guidance.rules.write_rule_file(self.store, scope)

    def rules_diff(self, path: Path, scope: str | None = None) -> str:
        """Return a unified diff that adds the approved rules of `scope` to the file `path`.

        Raises: NotAllowed unless called by the person; InvalidInput if `path` is not UTF-8 or has an unclosed block.
        """
        self._require_person("patch a rule file")
        return guidance.rules.build_rules_patch(self.store, scope, path)

    def skills(self, scope: str | None = None, *, all_scopes: bool = False) -> list[guidance.skills.Skill]:
        """Return the skills of `scope` or `all_scopes`, most successful first."""
        return [
            replace(skill, memory=memory)
            for skill in guidance.skills.list_skills(self.store, self._resolve_scopes(scope, all_scopes))
            if (memory := self._filter_record(skill.memory))
        ]

    def add_skill(self, description: str, steps: str, name: str | None = None, *, scope: str | None = None) -> Memory:
        """Store a confirmed skill `name` in `scope`. Recall finds it by `description`; an agent follows `steps`.

        Raises: NotAllowed unless called by the person; InvalidInput for an invalid `description` or `steps`.
        """
        self._require_person("add a skill without review")
        with self._begin_write() as tx:
            return guidance.skills.add_skill(tx, description, steps, name, scope)

    def export_skills(self, folder: Path | None = None, scope: str | None = None) -> guidance.skills.Exported:
        """Write NAME/SKILL.md into `folder` for each approved skill of `scope`. The files follow later changes.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("export skills")
        directory = (folder or self.store.sidecar_directory / "skills").expanduser().resolve()
        with self._begin_write() as tx:  # committed first, so that an erasure finds the files even after a crash
            tx.upsert_note("skill_export", str(directory), {}, state=self.store.id, scope=scope)
        with self._begin_write():
            return guidance.skills.export_skills(self.store, self._resolve_scopes(scope), directory)

    def suggest_learning(self, topic: str, reason: str, *, anchor: str | Anchor | None = None) -> study.types.Suggested:
        """Add `topic` to the study inbox, with `reason`.

        Args:
            anchor: The source, as a record id or an `Anchor`; by default, this call.
        Raises: NotFound if `anchor` names a missing or unreadable record.
        """
        author = self.actor.label
        source = anchor if isinstance(anchor, Anchor) else Anchor(anchor or None)
        if not (source.record or source.reference):
            source = Anchor(quote=source.quote, reference=f"suggest_learning by {author}")
        with self._begin_write():  # the write lock excludes an erasure of the anchor after the check
            if source.record:
                self._require_record(source.record)
            path = get_study_path(self.store.sidecar_directory)
            return study.integration.add_suggestion(
                path, topic, reason, anchor=source, author=author, now=database.get_current_time()
            )

    # Audit

    def verify(
        self, *checkpoints: File, key: str | None = None, new_only: bool = False, deep: bool = False
    ) -> audit.verification.Verification:
        """Verify the ledger's hash chain and every row that it covers.

        Args:
            checkpoints: Checkpoint files that the ledger must match.
            key: The public key that must have signed the checkpoints.
            new_only: Start at the latest checkpoint.
            deep: Also run SQLite's integrity check.
        Raises: NotAllowed for an agent.
        """
        authorization.require_full_read_access(self.actor, "verify the vault")
        result = audit.verification.verify_ledger(
            self.store, list(map(Path, checkpoints)), key=key, new_only=new_only, deep=deep
        )
        if not (checkpoints or key or new_only):
            audit.attestation.record_changed_outcome(self.store, result)
        return result

    def checkpoint(self, path: File | None = None) -> dict[str, Any]:
        """Sign the ledger's head. The vault keeps its latest checkpoint, and a copy is written to `path`.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("sign a checkpoint")
        document = audit.attestation.create_checkpoint(self.store)
        if path is not None:
            audit.checkpoints.save_document(self.store, document, Path(path))
        return document

    def verify_if_due(self) -> audit.verification.Verification | None:
        """At level 3 or higher, verify the vault and sign a checkpoint at most once a day.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("sign a checkpoint")
        return audit.attestation.verify_if_due(self.store, self.actor, self.settings.level)

    def last_verification(self) -> audit.attestation.LastVerification | None:
        """Return the result of the latest scheduled verification, or of a later `verify` that contradicts it."""
        return audit.attestation.find_last_verification(self.store)

    def log(
        self, limit: int = 50, *, id: str | None = None, action: str | None = None, before: int | None = None
    ) -> list[audit.log.Entry]:
        """Return the `limit` newest ledger entries, filtered by record `id`, `action` and sequence number `before`.

        Raises: NotAllowed for an agent.
        """
        authorization.require_full_read_access(self.actor, "read the ledger")
        return audit.log.list_entries(self.store, id, action, before, limit)

    def servings(self, session: str | None = None, limit: int = 20) -> list[notes.Note]:
        """Return the `limit` newest injection records, optionally of one `session`.

        A note's `key` is its session; its body lists `ids` and `left_out`.
        """
        if authorization.can_write(self.actor):
            context.injections.store_spooled_records(self.store)
        return notes.list_notes(self.store, "serving", key=session, scopes=self._get_readable_scopes(), limit=limit)

    def trace(self, id: str) -> audit.provenance.Trace:
        """Return the evidence for the record or injection `id`, and everything that depends on it.

        Raises: NotFound if `id` is missing or unreadable.
        """
        return audit.provenance.Tracer(self.store, self._get_readable_scopes()).trace(id)

    def verify_isolation(self) -> diagnostics.isolation.Isolation:
        """Insert canary records into a temporary vault, and check that no read of this vault returns them.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("test isolation")
        return diagnostics.isolation.verify_isolation(self)

    def assess(self) -> diagnostics.assessment.Assessment:
        """Run the governance checks and report the level that the vault meets.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("assess the vault")
        return diagnostics.assessment.assess_vault(self)

    # Erasure

    def forget(
        self,
        *ids: str,
        matching: str | None = None,
        entity: str | None = None,
        session: str | None = None,
        scope: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        repeats: bool = False,
        everywhere: bool = False,
        dry_run: bool = False,
        expect: str | None = None,
    ) -> erasure.executor.Receipt:
        """Erase the records `ids`, those that meet all the other conditions, and everything derived from them.

        Args:
            matching, entity, session, since, until: Select by text, entity name, session and time range.
            scope: Selects one scope; '' is the global scope and None is every scope.
            repeats: Also erase the near-duplicates that a preview only offers.
            everywhere: Also erase the study cards and concepts that contain the text, and each scope whose name does.
            dry_run: Return a preview and erase nothing.
            expect: A preview's fingerprint; nothing is erased if the result would differ.
        Raises: NotAllowed unless called by the person; InvalidInput for an invalid selection or a stale `expect`;
            NotFound if `session` is no conversation.
        """
        self._require_person("erase")
        capture_problem = capture_queue.drain_queue(self)
        with suppress(ReverieError):  # so that the selection covers the other machines; the purge reports a failure
            self.sync_if_enabled()
        context.injections.store_spooled_records(self.store)
        receipt = erasure.workflow.erase_selection(
            self.store,
            self.actor,
            erasure.selection.Selector(ids, matching, entity, session, scope, since, until),
            self._build_purge_steps(),
            level=self.settings.level,
            unreachable_copies=[
                *sharing.integration.list_unreachable_copies(self.store, matching or entity),
                *sync.integration.list_unreachable_copies(self.store),
            ],
            repeats=repeats,
            everywhere=everywhere,
            dry_run=dry_run,
            expect=expect,
        )
        if capture_problem:
            receipt.warnings.append(capture_problem)
            receipt.complete, receipt.has_remnants = False, True
        if not dry_run:
            receipt.unconfirmed = sharing.integration.list_unconfirmed_members(self.store, receipt.erased)
            if receipt.changes:
                receipt.unconfirmed += sync.integration.list_unconfirmed_machines(self.store, math.inf)
        return receipt

    def request_erasure(self, *ids: str, reason: str = "") -> memories.review.Review:
        """Add a request to erase the records `ids`, with `reason`, to the review queue.

        Raises: NotFound if `ids` is empty, or a record is missing or unreadable.
        """
        with self._begin_write() as tx:
            for record_id in ids or [""]:
                self._require_record(record_id)
            return memories.review.request_operation(tx, "erase", ids, reason)

    def ask_to_forget(self, *ids: str, matching: str | None = None, reason: str = "") -> erasure.executor.Asked:
        """An agent's `forget`: retire its own drafts, and request the erasure of the other records, with `reason`.

        Args:
            ids, matching: Select records by id and by text.
        Raises: InvalidInput for an invalid selection.
        """
        result = erasure.executor.Asked()
        with self._begin_write():
            for record in filter(None, map(self.get, erasure.workflow.select_record_ids(self.store, ids, matching))):
                if isinstance(record, Memory) and authorization.can_retire_instead_of_erasing(self.actor, record):
                    result.retired.append(self.retire(record.id).id)
                else:
                    result.requested.append(record.id)
            if result.requested:
                result.request = self.request_erasure(*result.requested, reason=reason).id
        return result

    def receipts(self, limit: int = 50) -> list[dict[str, Any]]:
        """Return the `limit` newest signed receipts.

        Raises: NotAllowed for an agent.
        """
        authorization.require_full_read_access(self.actor, "read receipts")
        return [dict(note.body) for note in notes.list_notes(self.store, "receipt", limit=limit)]

    def check_receipt(self, receipt: File, *, key: str | None = None) -> erasure.receipts.ReceiptCheck:
        """Verify a receipt's signature and ledger position, and that its records are erased.

        Args:
            receipt: A receipt id or file.
            key: The public key that must have signed it.
        Raises: NotAllowed for an agent.
        """
        authorization.require_full_read_access(self.actor, "read receipts")
        result = erasure.receipts.verify_receipt(self.store, os.fspath(receipt), key)
        if result.ok:
            result.unconfirmed = sharing.integration.list_unconfirmed_members(self.store, result.signed["erased"])
            result.unconfirmed += sync.integration.list_unconfirmed_machines(self.store, result.signed["seq"])
        return result

    # Export and restore

    def export(self, path: File, *, markdown: bool = False, overwrite: bool = False) -> backup.export.Exported:
        """Write the whole vault to `path` as JSON Lines or, with `markdown`, as a new directory of Markdown files.

        Raises: NotAllowed unless called by the person; InvalidInput if `path` exists and `overwrite` is false.
        """
        self._require_person("export the vault")
        if markdown:
            return backup.markdown.export_markdown(self.store, self.actor, Path(path))
        return backup.export.export_jsonl(self.store, self.actor, Path(path), overwrite=overwrite)

    def import_export(self, path: File) -> storage.transfer.LoadCounts:
        """Add the records of the export `path` that this vault neither has nor has erased.

        Raises: NotAllowed unless called by the person; InvalidInput for an invalid export.
        """
        self._require_person("import an export")
        return backup.export.import_jsonl(self.store, self.actor, Path(path))

    def restore(self, path: File) -> backup.snapshot.Restored:
        """Restore the vault from its backup `path`. Records erased since the backup stay erased.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("restore a backup")
        result = backup.snapshot.restore_backup(self.store, self.actor, Path(path))
        result.warnings += erasure.workflow.complete_erasures(self.store, self._build_purge_steps()).warnings
        return result

    # Sync between one person's machines

    def sync_init(
        self, directory: File, *, name: str | None = None, exclude: Collection[str | None] = ()
    ) -> sync.types.SyncKey:
        """Start syncing through `directory`, and return the key with which other machines join.

        Args:
            name: This machine's name; by default, its host name.
            exclude: The scopes that this machine neither sends nor receives; None is the global scope.
        Raises: NotAllowed unless called by the person; InvalidInput if the vault is inside a synced directory.
        """
        self._require_person("sync")
        sync.operations.create_membership(self.store, Path(directory), name, exclude)
        self.sync()
        return self.sync_key()

    def sync_join(
        self, directory: File, key: str, *, name: str | None = None, exclude: Collection[str | None] = ()
    ) -> sync.types.SyncResult:
        """Join the machines that use `directory` and `key`, and sync. `name` and `exclude` are as in `sync_init`.

        Raises: NotAllowed unless called by the person; InvalidInput for a wrong key.
        """
        self._require_person("sync")
        sync.operations.join_directory(self.store, Path(directory), key, name, exclude)
        return self.sync()

    def sync_if_enabled(self, *, quick: bool = False) -> sync.types.SyncResult | None:
        """Sync, or return None if the vault does not sync or the actor is not the person.

        Args:
            quick: Leave a large transfer to a later call.
        """
        if not sync.integration.is_member(self.store) or not authorization.is_person(self.actor):
            return None
        return sync.operations.sync_vault(self.store, self.actor, self._resume_erasures, quick=quick)

    def sync_status(self) -> sync.types.SyncStatus:
        """Return each machine's last sync, and the files that could not be applied.

        Raises: NotAllowed unless called by the person; NotFound if the vault does not sync.
        """
        self._require_person("sync")
        return sync.operations.get_status(self.store)

    def sync_key(self) -> sync.types.SyncKey:
        """Return the key with which other machines join.

        Raises: NotAllowed unless called by the person; NotFound if the vault does not sync.
        """
        self._require_person("see the sync key")
        return sync.types.SyncKey(sync.membership.get_membership(self.store.sidecar_directory).key)

    def sync_exclude(self, scope: str | None, *, stop: bool = False) -> sync.types.SyncStatus:
        """Neither send nor receive `scope` or, with `stop`, sync it again. Other machines keep what they have.

        Raises: NotAllowed unless called by the person; NotFound if the vault does not sync.
        """
        self._require_person("sync")
        sync.operations.set_scope_excluded(self.store, scope, not stop)
        self.sync()
        return self.sync_status()

    def sync_remove(self, machine: str) -> sync.types.SyncKey:
        """Remove the machine with the name or id `machine`, and return the new key, with which the others join again.

        Raises: NotAllowed unless called by the person; NotFound for an unknown `machine`.
        """
        self.sync()  # its files are about to be deleted
        sync.operations.remove_machine(self.store, machine)
        self.sync()
        return self.sync_key()

    def sync_leave(self) -> None:
        """Stop syncing, and delete this machine's replica. The vault keeps its records.

        Raises: NotAllowed unless called by the person; NotFound if the vault does not sync.
        """
        self._require_person("sync")
        sync.operations.leave_directory(self.store)

    # Mounts

    def grant(self, reader: str | os.PathLike[str], *scopes: str | None) -> sharing.types.Grant:
        """Let the local vault `reader` read the memories of `scopes`; None is the global scope.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("share")
        with self._begin_write() as tx:
            return sharing.mounts.grant_scopes(tx, Path(reader), scopes)

    def revoke(self, reader: str | os.PathLike[str], *scopes: str | None) -> sharing.types.Grant:
        """Revoke `scopes` (by default, all) from the vault `reader`, and return the remaining grant.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("revoke a grant")
        with self._begin_write() as tx:
            return sharing.mounts.revoke_scopes(tx, Path(reader), scopes)

    def mount(self, source: str | os.PathLike[str], name: str | None = None) -> sharing.types.Mounted:
        """Include what the local vault `source` grants in this vault's reads, under `name`.

        Raises: NotAllowed unless called by the person; InvalidInput for an invalid `name`.
        """
        self._require_person("mount a vault")
        with self._begin_write() as tx:
            return sharing.mounts.mount_vault(tx, Path(source), name)

    def unmount(self, name: str) -> None:
        """Remove the mount `name`.

        Raises: NotAllowed unless called by the person; NotFound for an unknown `name`.
        """
        self._require_person("unmount a vault")
        with self._begin_write() as tx:
            sharing.mounts.unmount_vault(tx, name)

    def adopt(self, id: str) -> Memory:
        """Copy the shared memory `id` into this vault as a confirmed memory, which is erased with its source.

        Raises: NotAllowed unless called by the person; NotFound for an unknown `id`; InvalidInput if it is not active.
        """
        self._require_person("adopt")
        with self._begin_write() as tx:
            return sharing.integration.adopt_shared_memory(tx, id, self._get_readable_scopes())

    def sharing_status(self) -> sharing.types.SharingStatus:
        """Return the grants, the mounts and the hub's status.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("see what is shared")
        hub_status = self.hub_status() if sharing.integration.is_hub_member(self.store) else None
        return sharing.types.SharingStatus(
            sharing.mounts.list_grants(self.store), sharing.mounts.list_mount_statuses(self.store), hub_status
        )

    def sync_if_joined(self) -> sharing.types.Synced | None:
        """Apply the mounted vaults' erasures, sync with the hub, and embed the pulled memories.

        Return None if nothing is mounted or the actor is not the person.
        """
        if not authorization.is_person(self.actor) or not self._has_mounts():
            return None
        if not sharing.integration.is_hub_member(self.store):
            return sharing.types.Synced(
                erased=sharing.adoption.propagate_mount_changes(self.store, self._erase_records)
            )
        result = self.hub_sync()
        if result.pulled:
            self.index(wait=False)
        return result

    # The hub

    def hub_init(self, dsn: str, name: str = "steward") -> sharing.types.HubStatus:
        """Create a hub in the PostgreSQL database `dsn`, with this vault as its steward `name`.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("create a hub")
        with hub.member.acquire_sync_lock(self.store):
            hub.membership.create_hub(self.store, dsn, name)
        self.hub_sync()
        return self.hub_status()

    def hub_invite(
        self, name: str, *scopes: str | None, read_only: bool = False, host: str | None = None
    ) -> sharing.types.Invitation:
        """Invite the member `name` to `scopes`. An existing member gains the scopes.

        Args:
            read_only: The member may not publish.
            host: The server's host name as the new member reaches it.
        Raises: NotAllowed unless called by the person on the steward's vault.
        """
        self._require_person("invite")
        with hub.member.open_member(self.store, True) as member:
            return hub.membership.invite_member(member, name, scopes, read_only, host)

    def hub_join(self, invitation: str) -> sharing.types.Synced:
        """Join the hub that issued `invitation`, and sync.

        Raises: NotAllowed unless called by the person; InvalidInput for an invalid `invitation`.
        """
        self._require_person("join a hub")
        with hub.member.acquire_sync_lock(self.store):
            hub.membership.join_hub(self.store, invitation)
        return self.hub_sync()

    def hub_publish(self, scope: str | None, *, stop: bool = False) -> int:
        """From the next sync, publish the confirmed memories of `scope`, or `stop` doing so. Return their count.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("publish")
        with hub.member.open_member(self.store, True) as member:
            return hub.membership.set_scope_published(member, scope, not stop)

    def hub_sync(self, *, check: bool = False) -> sharing.types.Synced:
        """Push to and pull from the hub. `check` also verifies all of the hub's content against its signatures.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("sync")
        return sharing.hub_operations.sync_hub(self.store, self._erase_records, check)

    def hub_status(self) -> sharing.types.HubStatus:
        """Return the state of this vault's hub membership.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("see the hub's status")
        with hub.member.open_member(self.store) as member:
            return hub.status.get_hub_status(member)

    def hub_revoke(
        self, name: str, *scopes: str | None, erase: bool = False, lock_out: bool = False
    ) -> list[str | None]:
        """Revoke `scopes` (by default, all) from the member `name`, and return the revoked scopes.

        Args:
            erase: Also erase what the member published.
            lock_out: Also disable the member's login.
        Raises: NotAllowed unless called by the person on the steward's vault.
        """
        self._require_person("revoke")
        return sharing.hub_operations.revoke_member(
            self.store, name, scopes, self._erase_records, erase=erase, lock_out=lock_out
        )

    def hub_leave(self, *, force: bool = False) -> None:
        """Withdraw what this vault published, then delete the mirror and the login. `force` skips the withdrawal.

        Raises: NotAllowed unless called by the person; InvalidInput for the steward without `force`.
        """
        self._require_person("leave a hub")
        sharing.hub_operations.leave_hub(self.store, self._erase_records, force)

    def hub_trust(self, name: str, *, stop: bool = False) -> None:
        """Treat what the member `name` confirms as confirmed here, or `stop` doing so. For the person's own machines.

        Raises: NotAllowed unless called by the person; NotFound for an unknown `name`.
        """
        self._require_person("trust a machine")
        sharing.hub_operations.set_member_trust(self.store, self.actor, name, not stop, self._erase_records)

    def hub_model(self, version: int | None = None) -> str:
        """Return the TOML source of the hub's semantic model at `version` (by default, the newest).

        Raises: NotAllowed unless called by the person; NotFound for an unknown `version`.
        """
        self._require_person("read the model")
        return sharing.hub_operations.get_model_source(self.store, version)

    def hub_change_model(
        self, toml: str, *, dry_run: bool = False, allow_orphans: bool = False
    ) -> sharing.types.ModelPreview:
        """Publish `toml` as the next version of the hub's semantic model.

        Args:
            dry_run: Return the preview and change nothing.
            allow_orphans: Accept a model that existing facts do not fit.
        Raises: NotAllowed unless called by the person on the steward's vault; InvalidInput for an invalid model.
        """
        self._require_person("change the model")
        with (
            hub.member.open_member(self.store, True) as member,
            hub.sync.open_steward_session(member, "change the model"),
        ):
            return hub.ontology_update.update_ontology(member, toml, dry_run=dry_run, allow_orphans=allow_orphans)

    def state_fact(
        self, subject: str, relation: str, value: str, *, scope: str | None = None, observed_at: datetime | None = None
    ) -> Remembered:
        """Remember in `scope` that `subject` has `value` for the model's `relation`, as stated at `observed_at`.

        The fact is published like any other confirmed memory.

        Raises: NotAllowed unless called by the person; InvalidInput if the fact does not fit the hub's model.
        """
        self._require_person("state a fact of the model")
        with hub.member.open_member(self.store) as member, self._begin_write(scope) as tx:
            return hub.facts.remember_fact(tx, member.load_ontologies(), subject, relation, value, scope, observed_at)

    def hub_merge(self) -> sharing.types.Merged:
        """Sync, embed the new memories, detect conflicts between writers, and publish the rulings.

        Raises: NotAllowed unless called by the person on the steward's vault.
        """
        self._require_person("merge")
        return sharing.hub_operations.merge_hub(self.store, self._erase_records, lambda: not self.index().problem)

    def hub_conflicts(self, *, settled: bool = False) -> list[sharing.types.Dispute]:
        """Return the hub's unresolved conflicts or, with `settled`, the rulings in force, as of the last sync.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("see the hub's conflicts")
        return sharing.hub_operations.list_disputes(self.store, settled)

    def hub_rule(self, id: str, keep: str, grounds: str) -> sharing.types.Dispute:
        """Rule on the hub conflict `id`, with `grounds`. The ruling is published by the next sync.

        Args:
            keep: A memory's id, its writer's name, or "both".
        Raises: NotAllowed unless called by the person on the steward's vault; NotFound for an unknown `id`.
        """
        self._require_person("rule")
        return sharing.hub_operations.record_ruling(self.store, id, keep, grounds)

    def recompute(self, id: str) -> sharing.types.Recomputed:
        """Derive the hub conclusion `id` again from the signed inputs, and compare the results.

        Raises: NotAllowed unless called by the person; NotFound for an unknown `id`.
        """
        self._require_person("recompute")
        with hub.member.open_member(self.store) as member:
            return hub.verification.recompute_memory(member, id)

    # Private helpers

    def _load_settings(self) -> config.Settings:
        return self._fixed_settings or config.load_settings(self._settings_path)

    def _require_person(self, operation: str) -> None:
        authorization.require_person(self.actor, operation)

    def _begin_write(self, scope: str | None = None) -> AbstractContextManager[storage.transaction.Transaction]:
        authorization.require_write_access(self.actor, scope)
        return self.store.write(self.actor)

    def _resolve_scopes(self, scope: str | None, all_scopes: bool = False) -> tuple[str, ...] | None:
        return authorization.get_readable_scopes(self.store, self.actor, self._load_settings, scope, all_scopes)

    def _get_readable_scopes(self) -> tuple[str, ...] | None:
        return self._resolve_scopes(None, all_scopes=True)

    def _filter_record[Record: Memory | StoredMessage](self, record: Record | None) -> Record | None:
        return authorization.filter_readable_record(self.store, self._get_readable_scopes(), record)

    def _filter_memories(self, unfiltered: Iterable[Memory]) -> list[Memory]:
        return [readable for memory in unfiltered if (readable := self._filter_record(memory))]

    def _filter_anchors(self, memory: Memory) -> Memory:
        """Remove the unreadable anchors from the result of the actor's own write."""
        return self._filter_record(memory) or memory

    def _filter_hit(self, hit: Hit) -> Hit | None:
        if hit.mount or hit.ref:  # a shared memory or a message has no local anchors
            return hit
        if (record := self._filter_record(hit.record)) is None:
            return None
        return hit if record is hit.record else replace(hit, record=record)

    def _find_local_record(self, record_id: str) -> Memory | StoredMessage | None:
        return self._filter_record(records.find_record(self.store, record_id))

    def _require_record(self, record_id: str) -> None:
        if self._find_local_record(record_id) is None:
            raise NotFound(f"There is no record {record_id}; use the id of a hit.")

    def _get_memory(self, memory_id: str) -> Memory:
        if (memory := self._filter_record(find_memory(self.store, memory_id))) is None:
            raise NotFound(f"There is no memory {memory_id}; `reverie list` shows them.")
        return memory

    def _get_shared_memory(self, memory_id: str) -> Memory:
        _, memory = sharing.integration.get_shared_memory(self.store, memory_id, self._get_readable_scopes())
        return memory

    def _create_anchor(self, tx: storage.transaction.Transaction, record_id: str, quote: str) -> Anchor:
        if sharing.integration.is_shared_id(record_id):
            return sharing.adoption.create_source_anchor(tx, self._get_shared_memory(record_id), quote)
        self._require_record(record_id)
        return Anchor(record_id, quote)

    def _find_quotation(
        self, text: str | None, scope: str | None, session: str | None, branch: str | None, now: datetime
    ) -> context.quotations.Quotation | None:
        """Return the fix of a known error in `text`, or the handoff if `text` is None. Both need a readable project."""
        if not scope or scope not in (self._resolve_scopes(scope) or ()):
            return None
        with self.store.snapshot():
            if text is None:
                return context.quotations.build_handoff(self.store, scope, now, session=session, branch=branch)
            return context.quotations.build_known_error(self.store, scope, text, now, session=session)

    def _has_mounts(self) -> bool:
        return sharing.integration.has_mounts(self.store)

    def _create_dreamer(self) -> dream.runner.DreamRunner:
        scopes = authorization.get_dream_scopes(self.store, self.actor, self._load_settings)
        return dream.runner.DreamRunner(self.store, self.settings, scopes)

    def _erase_records(self, record_ids: Sequence[str]) -> list[str]:
        return list(self.forget(*record_ids).erased)

    def _build_purge_steps(self) -> erasure.workflow.PurgeSteps:
        return erasure.workflow.PurgeSteps(
            refresh_files=self._refresh_sidecar_files,
            erase_published=partial(sharing.integration.erase_published_copies, self.store),
            erase_replicated=partial(sync.integration.erase_replicated_copies, self.store),
        )

    def _refresh_sidecar_files(self) -> None:
        context.spool.delete_records(self.store.sidecar_directory)  # they may name an erased session or scope
        context.trigger_files.refresh_files(self.store, Actor())
        guidance.generated_files.refresh_files(self.store, Actor())

    def _resume_erasures(self) -> None:
        """Complete the erasures that a crash or a concurrent reader interrupted. Called by `reverie.open`."""
        with suppress(ReverieError):  # a damaged vault must still open, to be verified or restored
            if has_notes(self.store, UNFINISHED.name):
                erasure.workflow.complete_erasures(self.store, self._build_purge_steps(), wait=False)

    # The methods named like a package come last: for a type checker, each hides that package from later annotations.

    def recall(
        self,
        query: str,
        scope: str | None = None,
        *,
        all_scopes: bool = False,
        limit: int = 10,
        now: datetime | None = None,
        as_of: datetime | None = None,
        mode: Mode = "default",
        floor: bool = True,
        kind: Kind | Collection[Kind] | None = None,
        tier: Tier | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        speaker: str | None = None,
        confirmed: bool | None = None,
    ) -> list[Hit]:
        """Return the `limit` valid memories and messages in `scope` or `all_scopes` that best match `query`.

        Args:
            now: The reference time for relative dates and recency.
            as_of: Search the memories that were valid at this time.
            mode: "fast" uses no model, "default" adds vector search, and "deep" adds re-ranking.
            floor: Drop the hits below the relevance threshold.
            kind, tier, since, until, speaker, confirmed: Filters.
        Raises: InvalidInput for an invalid argument.
        """
        scopes = self._resolve_scopes(scope, all_scopes)
        request = retrieval.request.SearchRequest(
            query=query,
            scopes=scopes,
            limit=limit,
            now=now,
            as_of=as_of,
            mode=mode,
            floor=floor,
            kind=kind,
            tier=tier,
            since=since,
            until=until,
            speaker=speaker,
            confirmed=confirmed,
            current_scope=scope,
        )
        mounted = sharing.mounts.list_readable_mounts(self.store, scopes) if (has_mounts := self._has_mounts()) else ()
        hits = retrieval.search.search_vault(self.store, self.settings, request, mounted)
        with self.store.snapshot():
            hits = conversations.questions.merge_answers(self.store, request, self.settings.zone, hits)
        hits = [readable for hit in hits if (readable := self._filter_hit(hit))]
        if has_mounts and sharing.integration.is_hub_member(self.store):
            return sharing.mounts.mark_disputed_hits(self.store, hits)
        return hits

    def context(
        self,
        prompt: str | None = None,
        scope: str | None = None,
        budget: int | None = None,
        *,
        topic: str | None = None,
        session: str | None = None,
        subagent: str | None = None,
        client: str | None = None,
        now: datetime | None = None,
        record: bool = True,
        quote: bool = True,
        branch: str | None = None,
        explain: Sequence[str] = (),
    ) -> context.builder.Context:
        """Return text from `scope` for an agent's prompt, within `budget` tokens; empty if nothing is relevant.

        With neither `prompt` nor `topic`, return the session-start context, which is also used after compaction.

        Args:
            prompt: Select the memories relevant to this prompt.
            topic: Select the memories of this kind or entity.
            session: A prompt's context omits what this session has received since its last start.
            subagent: The id of the subagent of `session` that receives it.
            client: Omit the memories imported from files that this client loads itself.
            now: The time at which the memories must be valid.
            record: Store an injection record, for `servings` and `trace`.
            quote: Include the handoff at a session's start, and the fix of a known error in `prompt`.
            branch: The handoff prefers the latest conversation on this Git branch.
            explain: Ids of memories for which the result's `why` also says why they were not selected.
        Raises: NotFound for an unknown id in `explain`.
        """
        if budget is None:
            budget = self.settings.start_budget if prompt is None else self.settings.prompt_budget
        scopes, now = self._resolve_scopes(scope) or (), now or get_vault_time(self.store)
        for memory_id in explain:
            self._get_memory(memory_id)
        if is_recorded := record and authorization.can_write(self.actor):
            context.injections.store_spooled_records(self.store)
            if prompt and storage.vectors.has_unembedded_memories(self.store):
                reconcile = partial(memories.reconciliation.reconcile_embedded_memories, self.store)
                retrieval.indexer.index_new_memories(self.store, self.settings, reconcile)
        is_quoting = quote and topic is None and not subagent
        quotation = self._find_quotation(prompt, scope, session, branch, now) if is_quoting else None
        quotation, budget = context.quotations.reserve_tokens(quotation, budget)
        request = context.request.ContextRequest(
            self.settings, budget, prompt, topic, session, subagent, client, explain
        )
        result = context.builder.build_context(self.store, scopes, now, request)
        if quotation:
            result.text, result.tokens = context.quotations.append_quotation(result.text, quotation)
            if is_recorded:
                context.quotations.record_quotation(self.store, self.actor, quotation, scope, session, now)
        if is_recorded and (result.text or result.left_out or (request.is_start and session)):
            body = notes.ServingBody(ids=result.ids, left_out=result.left_out, start=request.is_start, client=client)
            session_key = context.spool.make_session_key(session, subagent)
            result.id = context.injections.record_injection(self.store, self.actor, body, session_key, scope, now)
        return result

    def memories(
        self,
        scope: str | None = None,
        *,
        all_scopes: bool = False,
        status: Status | None = "active",
        kind: Kind | None = None,
        confirmed: bool | None = None,
        limit: int = 50,
        offset: int = 0,
        as_of: datetime | None = None,
    ) -> list[Memory]:
        """Return `limit` memories of `scope` or `all_scopes`, newest first, starting at `offset`.

        Args:
            status, kind, confirmed: Filters; None accepts any value.
            as_of: Return the memories that were valid at this time, and ignore `status`.
        """
        scopes = self._resolve_scopes(scope, all_scopes)
        with self.store.snapshot():
            if as_of is not None:
                unfiltered = list_memories_valid_at(self.store, scopes, as_of, kind, confirmed, limit, offset)
            else:
                unfiltered = list_memories(
                    self.store, scopes, status=status, kind=kind, confirmed=confirmed, limit=limit, offset=offset
                )
        return self._filter_memories(unfiltered)

    def dream(
        self,
        proposals: Iterable[Proposal | Mapping[str, Any]] | None = None,
        *,
        brief: str | None = None,
        learner: str | None = None,
        since: datetime | None = None,
        dry_run: bool = False,
    ) -> dream.types.Run:
        """Validate and apply `proposals`; without them, run a learner on the unprocessed evidence.

        Args:
            brief: The id of the brief that `proposals` answer.
            learner: Overrides the `learner` setting.
            since: Read the evidence from this time on, even if it was processed before.
            dry_run: Report the result and store nothing.
        Raises: NotAllowed for a reader, or if an agent selects another hosted `learner`; InvalidInput if `proposals`
            is not a list.
        """
        authorization.require_write_access(self.actor)
        if isinstance(proposals, str | Mapping | Proposal):
            raise InvalidInput(f"proposals must be a list, even of one item; received {type(proposals).__name__}.")
        if proposals is not None or brief:
            return self._create_dreamer().submit_proposals(self.actor.label, list(proposals or ()), brief, dry_run)
        if learner not in (None, "local", self.settings.learner):
            self._require_person("choose another learner")
        return self._create_dreamer().run_learner(learner or self.settings.learner, since, dry_run)

    def backup(self, path: File, *, overwrite: bool = False) -> backup.snapshot.Backup:
        """Write a consistent copy of the vault to `path`.

        Raises: NotAllowed unless called by the person; InvalidInput if `path` exists and `overwrite` is false.
        """
        self._require_person("back the vault up")
        return backup.snapshot.create_backup(self.store, self.actor, Path(path), overwrite=overwrite)

    def sync(self) -> sync.types.SyncResult:
        """Merge the other machines' changes from the sync directory, and write this machine's to it.

        Raises: NotAllowed unless called by the person; NotFound if the vault does not sync.
        """
        self._require_person("sync")
        return sync.operations.sync_vault(self.store, self.actor, self._resume_erasures, quick=False)

    @property
    def study(self) -> study.library.Study:
        """The person's cards and concepts, stored in a separate database.

        Raises: NotAllowed unless called by the person.
        """
        self._require_person("open their study cards")
        settings = self.settings
        path = get_study_path(self.store.sidecar_directory)
        return study.library.Study(path, settings.zone, settings.study_new_per_day)
