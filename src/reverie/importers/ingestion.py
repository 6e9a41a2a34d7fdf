"""The bodies of `Vault.ingest`, `import_path` and `capture`. The capture hook loads this module."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import batched
from pathlib import Path

from reverie import importers, storage
from reverie.config import Settings
from reverie.errors import InvalidInput
from reverie.results import Ingested as Ingested
from reverie.scopes import resolve_scope
from reverie.storage.store import Store
from reverie.storage.validation import MAX_MESSAGE_CHARS, validate_message, validate_scope
from reverie.text.private_values import PrivateValues
from reverie.types import Actor, Message

MESSAGES_PER_TRANSACTION = 2_000  # bounds memory use and the time for which other writers are blocked


def ingest_messages(store: Store, actor: Actor, messages: Iterable[Message]) -> Ingested:
    result = Ingested()
    for batch in batched(_redact_repeats(messages), MESSAGES_PER_TRANSACTION, strict=False):
        with store.write(actor) as tx:
            added_count = len(tx.add_messages(batch, is_live=True))
        result.added += added_count
        result.known += len(batch) - added_count
    return result


def _redact_repeats(messages: Iterable[Message]) -> Iterator[Message]:
    values_by_session: defaultdict[str, PrivateValues] = defaultdict(PrivateValues)
    for message in messages:
        validate_message(message)
        if not isinstance(message.text, str) or len(message.text) > MAX_MESSAGE_CHARS:
            yield message  # the write path raises the error
            continue
        private_values = values_by_session[str(message.session)]
        text = private_values.redact_repeats(message.text)
        if message.role != "assistant":
            private_values.collect_values(message.text)
        yield message if text == message.text else replace(message, text=text)


def import_path(
    store: Store,
    actor: Actor,
    settings: Settings,
    path: Path,
    import_export: Callable[[Path], storage.transfer.LoadCounts],
    *,
    scope: str | None,
    progress: importers.report.ProgressCallback | None,
    again: bool,
    uploaded: bool,
) -> importers.report.ImportReport:
    """`import_export` loads a Reverie export."""
    job = _create_job(settings)
    job.scope, job.again = scope and validate_scope(scope), again
    if uploaded:
        importers.importer.PathImporter(store, actor, job, lambda _: import_export(path)).import_upload(path)
    else:
        importers.importer.PathImporter(store, actor, job, import_export).import_path(path, progress)
    return job.report


def refresh_rule_files(store: Store, actor: Actor, settings: Settings) -> None:
    """Import the rule files that this vault tracks again, so that its rules follow their edits and deletions."""
    importer = importers.importer.PathImporter(store, actor, _create_job(settings))
    tracked_paths = importers.statements.list_tracked_files(store)
    # A missing parent may be an unmounted disk, an upload or a zip archive.
    paths = [path for path in tracked_paths if importers.formats.is_rule_file(path) and path.parent.is_dir()]
    paths.sort(key=lambda path: path.stat().st_mtime if path.exists() else 0)
    # Of one file's copies in several checkouts, the newest counts.
    paths_by_key = {importers.statements.compute_file_key(path, resolve_scope(path.parent)): path for path in paths}
    for path in paths_by_key.values():
        importer.refresh_rule_file(path)


def capture_transcript(
    store: Store,
    actor: Actor,
    settings: Settings,
    path: Path,
    client: str,
    *,
    skip: bool,
    time_limit_seconds: float,
    project_directory: str,
) -> importers.report.ImportReport:
    if client not in importers.formats.TRANSCRIPT_FORMATS:
        raise InvalidInput(
            f"client must be one of {', '.join(importers.formats.TRANSCRIPT_FORMATS)}; received {client!r}."
        )
    job = _create_job(settings)
    job.is_live = True
    job.project_directory = project_directory
    job.skip, job.deadline = skip, time.monotonic() + time_limit_seconds
    with store.translate_errors():
        if path.is_file():
            source = importers.files.SourceFile.from_path(path.parent.resolve() / path.name)
            file_format = _detect_live_format(source, client)
            importers.transcript.TranscriptImporter(store, actor, source, file_format, job).import_new_records()
    return job.report


def _detect_live_format(source: importers.files.SourceFile, client: str) -> importers.formats.FileFormat:
    """One client may run another's hooks, so `client` decides only if the content does not."""
    if not importers.formats.TRANSCRIPT_FORMATS[client].is_spooled:
        with suppress(InvalidInput):
            if (detected := importers.detection.detect_format(source)).name in importers.formats.TRANSCRIPT_FORMATS:
                return detected
    return importers.formats.FileFormat(client)


def _create_job(settings: Settings) -> importers.job.ImportJob:
    return importers.job.ImportJob(
        exclude=settings.exclude, pauses=settings.effective_pauses, zone=settings.zone if settings.timezone else None
    )
