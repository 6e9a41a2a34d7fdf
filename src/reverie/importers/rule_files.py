"""Import of instruction files: each paragraph and list item becomes a rule that reads correctly alone."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from reverie.errors import InvalidInput
from reverie.importers.documents import MarkdownDocument
from reverie.importers.files import SourceFile, replace_lone_surrogates
from reverie.importers.formats import is_rule_file
from reverie.importers.markdown import MarkdownBlock, iter_statements
from reverie.importers.statements import Statement, StatementFile
from reverie.scopes import find_checkout_root, is_excluded, resolve_scope

MAX_RULES_PER_FILE = 2_000
MAX_INCLUDE_DEPTH = 5  # Claude Code's limit

_INCLUDE_PATTERN = re.compile(r"(?<!\S)@((?:\\ |[^\s`])+)")
_CODE_PATTERN = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_INCLUDABLE_SUFFIXES = {".md", ".markdown", ".mdc", ".txt"}
_GLOB_PATTERN = re.compile(r"(?:\{[^{}]*\}|[^,\[\]\"'\s])+")  # commas separate globs, except inside braces


class RuleFileParser:
    """Parses one instruction file with the files that it includes through `@path`."""

    def __init__(self, document: MarkdownDocument) -> None:
        self.document, self.job, path = document, document.job, document.path
        self.config_directories = _list_client_config_directories()
        self.is_user_level = any(
            path.parent == directory or path.is_relative_to(directory / "rules")
            for directory in self.config_directories
        )
        client_index = next((i for i, part in enumerate(path.parts) if part in (".claude", ".cursor")), None)
        self.directory = path.parent if client_index is None else Path(*path.parts[:client_index])
        self.project_root = find_checkout_root(path.parent) or self.directory
        self.included_paths = {path.resolve()}
        self.referenced_rule_files: list[Path] = []  # included files that are imported in their own right

    def parse_file(self) -> StatementFile:
        document, globs = self.document, self._list_globs()
        values = document.front_matter.values
        # Cursor applies a rule with neither globs nor alwaysApply when its description fits the task.
        is_conditional = not globs and str(values.get("alwaysApply")).lower() == "false"
        description = str(values.get("description") or "") if is_conditional else ""
        context = (f"In {', '.join(globs)}" if globs else description,)
        statements = [statement._replace(paths=globs) for statement in self._iter_statements(document, context, 0)]
        scope = self.job.get_effective_scope(None if self.is_user_level else resolve_scope(self.project_root))
        return StatementFile(document.path, scope, "rule", statements, self.is_user_level, self._list_loading_files())

    def _list_globs(self) -> list[str]:
        """Return the paths to which the file applies, relative to the project's root."""
        values = self.document.front_matter.values
        declared = (
            None if str(values.get("alwaysApply")).lower() == "true" else values.get("paths") or values.get("globs")
        )
        if isinstance(declared, list):
            globs = [str(glob).strip("\"'") for glob in declared if glob]
        else:
            globs = _GLOB_PATTERN.findall(str(declared or ""))
        if self.is_user_level or self.project_root not in self.directory.parents:
            return globs
        return [f"{self.directory.relative_to(self.project_root).as_posix()}/{glob}" for glob in globs or ["**"]]

    def _list_loading_files(self) -> list[str]:
        claude_md_path = self.document.path.with_name("CLAUDE.md")
        with suppress(OSError):
            references = claude_md_path.read_text(encoding="utf-8", errors="replace").split()
            if {f"@{self.document.path.name}", f"@./{self.document.path.name}"}.intersection(references):
                return [replace_lone_surrogates(str(claude_md_path))]
        return []

    def _iter_statements(self, document: MarkdownDocument, context: tuple[str, ...], depth: int) -> Iterator[Statement]:
        # A title that only names the file or the project says nothing about a rule.
        names = {document.path.name.casefold(), self.project_root.name.casefold()}
        timestamp = document.source.modified_at.astimezone(self.job.zone)
        for block in iter_statements(document.extract_text()):
            if not block.headings and block.text.casefold() in names:
                continue
            headings = (*context, *(heading for heading in block.headings if heading.casefold() not in names))
            if _INCLUDE_PATTERN.sub("", block.text).strip() or not re.search(r"[./]", block.text):
                old_lead_in = block.lead_in if block.lead_in.rstrip("*_").endswith((":", "：")) else ""
                yield Statement(
                    replace(block, headings=headings).format_statement(),
                    document.source.name,
                    block.line,
                    timestamp,
                    format_1_text=f"{old_lead_in} {block.text}",
                    item_text=block.text,
                )
            for included in self._iter_included_documents(document, block, depth):
                yield from self._iter_statements(included, (*headings, block.lead_in), depth + 1)

    def _iter_included_documents(
        self, document: MarkdownDocument, block: MarkdownBlock, depth: int
    ) -> Iterator[MarkdownDocument]:
        for reference in _INCLUDE_PATTERN.findall(_CODE_PATTERN.sub("", block.text)):
            reference = reference.replace("\\ ", " ").partition("#")[0].rstrip(".,;:)。，")
            try:
                if path := self._resolve_include(document.path.parent, reference, depth):
                    yield MarkdownDocument(SourceFile.from_path(path), self.job)
            except (InvalidInput, OSError) as error:
                cause = getattr(error, "strerror", None) or error
                self.job.report.add_problem(document.source.name, f"the included file {reference}: {cause}", block.line)

    def _resolve_include(self, directory: Path, reference: str, depth: int) -> Path | None:
        """Return the file to read, or None if `reference` names no file or one that is read otherwise."""
        path = Path.home() / reference[2:] if reference.startswith("~/") else directory / reference
        path = Path(os.path.normpath(path))
        if path.suffix.lower() not in _INCLUDABLE_SUFFIXES:
            if path.is_file():
                raise InvalidInput("neither Markdown nor text")
            return None  # a package or a user name
        if (target := path.resolve(strict=True)) in self.included_paths:
            return None
        # A cloned repository must not pull the person's other files into its rules.
        allowed_directories = [self.project_root.resolve(), *self.config_directories]
        if not self.is_user_level and not any(map(target.is_relative_to, allowed_directories)):
            raise InvalidInput("outside the project")
        if depth == MAX_INCLUDE_DEPTH:
            raise InvalidInput(f"more than {MAX_INCLUDE_DEPTH} includes deep")
        if is_excluded(target.parent, self.job.exclude):
            raise InvalidInput("in an excluded directory")
        self.included_paths.add(target)
        if is_rule_file(path) and (path.is_relative_to(self.directory) or path.parent in self.config_directories):
            self.referenced_rule_files.append(path)
            return None
        return path


def _list_client_config_directories() -> list[Path]:
    overrides = {
        ".claude": os.environ.get("CLAUDE_CONFIG_DIR"),
        ".codex": os.environ.get("CODEX_HOME"),
        ".gemini": None,
        ".qwen": os.environ.get("QWEN_HOME"),
        ".cursor": None,
    }
    return [Path(override or Path.home() / name).resolve() for name, override in overrides.items()]
