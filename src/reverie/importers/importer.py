"""Import of a file, directory or zip archive: find the files, detect each format, and report unreadable files."""

import hashlib
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from reverie import config, importers, storage
from reverie.errors import InvalidInput, NotFound
from reverie.filesystem import is_upload_path, make_upload_path
from reverie.importers.detection import UNKNOWN_FORMAT_REASON, detect_format
from reverie.importers.files import SourceFile, is_file_or_zip_member
from reverie.importers.formats import EXPORT_FORMAT_NAME, MEMORY_STORE_FORMATS, TRANSCRIPT_FORMATS, is_rule_file
from reverie.importers.job import ImportJob
from reverie.importers.report import ProgressCallback
from reverie.importers.transcript import TranscriptImporter, store_messages
from reverie.importers.write_queue import WriteQueue
from reverie.scopes import find_checkout_root, is_excluded
from reverie.storage.messages import list_session_messages
from reverie.storage.notes import IMPORTED, has_notes
from reverie.storage.store import Store
from reverie.storage.transaction import Transaction
from reverie.types import Actor

MARKDOWN_SUFFIXES = {".md", ".markdown", ".mdc"}
IMPORTABLE_SUFFIXES = {".json", ".jsonl", ".ndjson", ".zst", ".zip", *MARKDOWN_SUFFIXES}
CLIENT_DIRECTORIES = {
    *(".claude", ".codex", ".cursor", ".gemini", ".specstory", ".qwen", ".kimi-code", ".copilot"),
    ".system_generated",  # Antigravity's transcripts
}
SKIPPED_DIRECTORIES = {
    *("node_modules", "site-packages", "venv", "vendor", "__MACOSX"),
    *("subagents", "tool-results", "worktrees"),
}
MAX_ZIP_DEPTH = 2  # some exports contain nested archives
UNKNOWN_PROJECT_REASON = "the file does not record its project; upload it with scope set to a project or to global"

_LOCATION_SCOPED_FORMATS = ("rules", "claude-memory", "specstory", "cursor", "gemini-cli", "kimi-code", "antigravity")
_OTHER_FORMAT_DESCRIPTIONS = (
    "MEMORY.md directories",
    "CLAUDE.md, AGENTS.md and Cursor rules",
    "Markdown notes",
    "SpecStory histories",
    "MCP memory server files",
    "Mem0 exports",
    "Reverie exports",
)
# A corrupt or encrypted archive, or an unsupported compression method, raises any of these.
_READ_ERRORS = (OSError, EOFError, RuntimeError, UnicodeDecodeError, zipfile.BadZipFile, zlib.error)

type _FractionCallback = Callable[[float], None]  # receives the fraction of one file that has been read


class PathImporter:
    def __init__(
        self,
        store: Store,
        actor: Actor,
        job: ImportJob,
        import_export: Callable[[Path], storage.transfer.LoadCounts] | None = None,
    ) -> None:
        """`import_export` imports a Reverie export."""
        self.store, self.actor, self.job, self.report = store, actor, job, job.report
        self.import_export = import_export
        self.queue = WriteQueue(store, actor, job.report)
        self.root = Path()
        self.imported_paths: set[Path] = set()  # Markdown files, including those read through `@path`
        self.export_directories: set[Path] = set()

    def import_path(self, path: Path, progress: ProgressCallback | None) -> None:
        path = path.expanduser()
        # A symlink keeps its own name, since CLAUDE.md is often one.
        self.root = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        self._retire_deleted_files()
        if not path.is_dir() and not path.is_file():
            if self.report.retired:
                return
            raise NotFound(f"path ({path}) is not an existing file or directory.")
        sources = list(self._iter_source_files()) if path.is_dir() else [SourceFile.from_path(self.root)]
        # Rule files come first, so that a file which they include is not also imported as a note.
        sources.sort(key=lambda source: not is_rule_file(source.path))
        self._import_sources(sources, str(path), progress)

    def import_upload(self, path: Path) -> None:
        """Import the temporary file `path` under a path that depends only on its name and content."""
        with path.open("rb") as stream:
            self.root = make_upload_path(path.name, hashlib.file_digest(stream, "sha256").hexdigest()[:8])
        self._import_sources([replace(SourceFile.from_path(path), path=self.root)], path.name, None)

    def _import_sources(self, sources: list[SourceFile], name: str, progress: ProgressCallback | None) -> None:
        bytes_read, total_bytes = 0, sum(source.size for source in sources)
        if not self.job.again:  # most messages are then stored already, and need no tokens
            self.queue.enable_worker(total_bytes)
        with closing(self.queue):
            for source in sources:
                self._import_file(
                    source, partial(_report_file_progress, progress, bytes_read, source.size, total_bytes)
                )
                bytes_read += source.size
            self.queue.flush_writes()
        self._dismiss_export_metadata()
        if not (self.report.files or self.report.excluded or self.report.retired):
            raise InvalidInput(f"Nothing was imported from {name}: {self._describe_failure()}.")

    def _require_known_project(self, source: SourceFile, format_name: str) -> None:
        """An upload has lost its location, unless a zip preserves the client's directory of that project."""
        if self.job.scope is None and format_name in _LOCATION_SCOPED_FORMATS and is_upload_path(source.name):
            parts = source.path.relative_to(self.root).parts
            if "agent-transcripts" not in parts[1:] and parts[-4::2] != ("projects", "memory"):
                raise InvalidInput(UNKNOWN_PROJECT_REASON)

    def refresh_rule_file(self, path: Path) -> None:
        self.root = path
        with suppress(InvalidInput, OSError):
            if not path.exists():
                return self._retire_deleted_files()
            document = importers.documents.MarkdownDocument(SourceFile.from_path(path), self.job)
            file = importers.rule_files.RuleFileParser(document).parse_file()
            # An untracked key means that the file was imported into another scope.
            if importers.statements.is_tracked(self.store, file) and not is_excluded(path.parent, self.job.exclude):
                with self.store.write(self.actor) as tx:
                    importers.statements.sync_statements(tx, self.job, file, importers.rule_files.MAX_RULES_PER_FILE)

    def _describe_failure(self) -> str:
        for problem in self.report.problems:
            if problem.reason != UNKNOWN_FORMAT_REASON:
                return problem.reason
        descriptions = sorted(entry.description for entry in TRANSCRIPT_FORMATS.values() if not entry.is_spooled)
        return f"{UNKNOWN_FORMAT_REASON}. Known formats: {'; '.join([*descriptions, *_OTHER_FORMAT_DESCRIPTIONS])}"

    def _iter_source_files(self) -> Iterator[SourceFile]:
        def report_error(error: OSError) -> None:
            self.report.add_problem(str(error.filename), f"cannot be read ({error.strerror})")

        home = config.get_home_directory().resolve()
        visited_directories = {home, *self.root.parents}
        for parent, directory_names, file_names in os.walk(self.root, onerror=report_error, followlinks=True):
            directory = Path(parent).resolve()
            if directory in visited_directories or self._report_escaping_link(Path(parent), directory):
                directory_names.clear()
                continue
            visited_directories.add(directory)
            directory_names[:] = sorted(filter(_is_importable_directory, directory_names))
            for path in (Path(parent, name) for name in sorted(file_names) if _is_importable_file(name)):
                try:
                    if path.is_file():
                        yield SourceFile.from_path(path)
                except OSError as error:
                    report_error(error)

    def _report_escaping_link(self, path: Path, target: Path) -> bool:
        """A cloned repository must not pull in the person's other files. Clients do load linked rule directories."""
        root = find_checkout_root(path.parent) if path.is_symlink() else None
        if root is None or target.is_relative_to(root) or is_rule_file(path / "rule.md"):
            return False
        self.report.add_problem(str(path), "a link that leaves its repository; import its target instead")
        return True

    def _import_file(self, source: SourceFile, report_fraction: _FractionCallback, zip_depth: int = 0) -> None:
        self.job.report_progress = lambda: report_fraction(source.bytes_read / max(source.size, 1))
        try:
            if is_excluded(source.path.parent, self.job.exclude):
                self.report.excluded += 1
            elif source.path.suffix.lower() == ".zip" and zip_depth < MAX_ZIP_DEPTH:
                self._import_zip(source, report_fraction, zip_depth)
            elif source.path.suffix.lower() in MARKDOWN_SUFFIXES:
                self._import_markdown(source)
            else:
                self._import_json(source)
        except InvalidInput as error:
            # A client keeps its state in JSON files next to its transcripts.
            is_client_state = source.path.suffix == ".json" and CLIENT_DIRECTORIES.intersection(source.path.parts)
            if not (is_client_state and source.path != self.root and str(error) == UNKNOWN_FORMAT_REASON):
                self.report.add_problem(source.name, str(error).rstrip("."))
        except _READ_ERRORS as error:
            cause = getattr(error, "strerror", None) or str(error) or "truncated"
            self.report.add_problem(source.name, f"cannot be read ({cause})")
        report_fraction(1)

    def _import_zip(self, source: SourceFile, report_fraction: _FractionCallback, zip_depth: int) -> None:
        """Stream the members from the archive; nothing is extracted to disk."""
        with source.open() as stream, zipfile.ZipFile(stream) as archive:
            members = [info for info in archive.infolist() if _is_importable_member(PurePosixPath(info.filename))]
            if any(info.compress_type == zipfile.ZIP_LZMA for info in members):  # not every Python build has lzma
                raise InvalidInput("a zip compressed with LZMA; extract it first")
            bytes_read, total_bytes = 0, max(1, sum(info.file_size for info in members))
            for info in sorted(members, key=lambda info: info.filename):
                modified_at = source.modified_at
                with suppress(ValueError):
                    modified_at = datetime(*info.date_time).astimezone()
                path = source.path / info.filename.lstrip("/")
                member = SourceFile(path, info.file_size, modified_at, partial(archive.open, info), is_zip_member=True)
                start, width = bytes_read / total_bytes, info.file_size / total_bytes
                self._import_file(
                    member, partial(_report_member_progress, report_fraction, start, width), zip_depth + 1
                )
                bytes_read += info.file_size

    def _import_markdown(self, source: SourceFile) -> None:
        if source.path in self.imported_paths:
            return
        self.imported_paths.add(source.path)
        document = importers.documents.MarkdownDocument(source, self.job)
        self._require_known_project(source, document.format)
        is_client_file = source.path != self.root and CLIENT_DIRECTORIES.intersection(source.path.parts)
        if document.format == "notes" and is_client_file:
            return  # a client's plans, skills and plugins are not the person's notes
        self.queue.flush_writes()
        with self.store.write(self.actor) as tx:
            initial_seq = tx.seq
            referenced_paths = self._import_document(tx, document)
            self.report.unchanged += tx.seq == initial_seq
        self._add_file_to_report(document.format)
        for path in referenced_paths:
            self._import_file(SourceFile.from_path(path), lambda _: None)

    def _import_document(self, tx: Transaction, document: importers.documents.MarkdownDocument) -> list[Path]:
        """Return the other rule files that `document` includes."""
        max_rule_count = importers.rule_files.MAX_RULES_PER_FILE
        if document.format == "rules":
            rule_parser = importers.rule_files.RuleFileParser(document)
            importers.statements.sync_statements(tx, self.job, rule_parser.parse_file(), max_rule_count)
            self.imported_paths |= rule_parser.included_paths - set(rule_parser.referenced_rule_files)
            return rule_parser.referenced_rule_files
        if document.format == "specstory":
            history_parser = importers.parsers.specstory.SpecStoryParser(document.source, self.job)
            history_parser.parse_history(document.body)
            # The client's own transcript of the same conversation has more detail.
            stored = list_session_messages(
                tx.store, history_parser.session, self.job.get_effective_scope(history_parser.scope)
            )
            if all((message.source or "").endswith(".md") for message in stored):
                store_messages(tx, history_parser.drain_messages(), self.job)
            return []
        parser = importers.note_files.NoteParser(document, self.store)
        if document.format == "notes":
            # Anyone may have written a repository's files, so they must not count as the person's messages.
            parser.add_passages("tool" if find_checkout_root(document.path.parent) else "user")
        else:
            file = importers.agent_memory.parse_agent_memory(parser)
            if parser.is_excluded:
                self.report.excluded += len(file.statements)
                return []
            importers.statements.sync_statements(tx, self.job, file, max_rule_count)
        parser.store_passages(tx, self.moved_notes)
        return []

    @cached_property
    def moved_notes(self) -> importers.note_files.MovedNotes:
        return importers.note_files.MovedNotes(self.store)

    def _retire_deleted_files(self) -> None:
        if not has_notes(self.store, IMPORTED.name):  # avoids loading the modules that write memories
            return
        tracked_paths = importers.statements.list_tracked_files(self.store)
        deleted_paths = [
            path for path in tracked_paths if path.is_relative_to(self.root) and not is_file_or_zip_member(path)
        ]
        if deleted_paths:
            with self.store.write(self.actor) as tx:
                importers.statements.retire_deleted_files(tx, self.job, deleted_paths)

    def _dismiss_export_metadata(self) -> None:
        """A chat export also has files of account data and feedback, which are no problem."""
        self.report.problems = [
            problem
            for problem in self.report.problems
            if problem.reason != UNKNOWN_FORMAT_REASON or self.export_directories.isdisjoint(Path(problem.path).parents)
        ]

    def _import_json(self, source: SourceFile) -> None:
        file_format = detect_format(source)
        self._require_known_project(source, file_format.name)
        if file_format.name not in TRANSCRIPT_FORMATS:
            self.queue.flush_writes()
        if file_format.name in MEMORY_STORE_FORMATS:
            file = importers.memory_stores.parse_memory_store(source, file_format.name, self.job)
            with self.store.write(self.actor) as tx:
                importers.statements.sync_statements(tx, self.job, file, importers.memory_stores.MAX_MEMORIES_PER_FILE)
            self._add_file_to_report(file_format.name)
            return
        if file_format.name in ("chatgpt", "claude-ai") and source.stem.startswith("conversations"):
            self.export_directories.add(source.path.parent)
        if file_format.name != EXPORT_FORMAT_NAME:
            self._add_file_to_report(file_format.name)
            TranscriptImporter(self.store, self.actor, source, file_format, self.job, self.queue).import_new_records()
            return
        if source.is_zip_member or source.is_compressed:
            raise InvalidInput("a compressed Reverie export; extract it first")
        if self.job.scope is not None or self.import_export is None:
            raise InvalidInput("a Reverie export, whose records keep their own scopes; omit scope")
        counts = self.import_export(source.path)
        self.report.messages += counts.messages
        self.report.memories += counts.memories
        for _ in range(counts.diverged):
            self.report.add_problem(source.name, "a memory that both vaults have changed; this vault's version stays")
        self._add_file_to_report(file_format.name)

    def _add_file_to_report(self, format_name: str) -> None:
        self.report.files += 1
        self.report.formats[format_name] = self.report.formats.get(format_name, 0) + 1


def _report_file_progress(
    progress: ProgressCallback | None, start_bytes: int, file_bytes: int, total_bytes: int, fraction: float
) -> None:
    if progress:
        progress(start_bytes + int(file_bytes * fraction), total_bytes)


def _report_member_progress(report_fraction: _FractionCallback, start: float, width: float, fraction: float) -> None:
    report_fraction(start + width * fraction)


def _is_importable_directory(name: str) -> bool:
    return name in CLIENT_DIRECTORIES or not (name.startswith(".") or name in SKIPPED_DIRECTORIES)


def _is_importable_file(name: str) -> bool:
    return not name.startswith(".") and Path(name).suffix.lower() in IMPORTABLE_SUFFIXES


def _is_importable_member(path: PurePosixPath) -> bool:
    return _is_importable_file(path.name) and all(map(_is_importable_directory, path.parts[:-1]))
