"""Decoding of the directory slugs under which Claude Code and Cursor store a project's files.

A slug has a dash in place of each character outside [A-Za-z0-9], and Cursor may drop repeated and outer dashes. Several
directories can therefore have the same slug, and a name such as 商店 may leave no trace in it.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from reverie.scopes import find_checkout_root, is_excluded


def find_directory_by_slug(slug: str) -> Path | None:
    """Return the directory for a slug such as `-home-ana-my-shop`, or None if it is missing or ambiguous."""
    candidates = _list_candidates(slug)
    if not _is_exact_slug(slug):  # the home directory has the same slug as a project such as ~/商店
        candidates = [path for path in candidates if not Path.home().is_relative_to(path)]
        candidates = [path for path in candidates if find_checkout_root(path)] or candidates
    roots = {path.resolve() for path in candidates if path.parent not in candidates}
    return roots.pop() if len(roots) == 1 else None


def may_be_excluded(slug: str, excluded_directories: Sequence[str]) -> bool:
    """Whether `slug` may denote a directory in `excluded_directories`, including one that no longer exists."""
    if not excluded_directories:
        return False
    excluded_slugs = [_make_slug(Path(name).expanduser()).lstrip("-") for name in excluded_directories]
    if not _is_exact_slug(slug) and _split_words(slug) in map(_split_words, excluded_slugs):
        return True
    if candidates := _list_candidates(slug):
        return any(is_excluded(path, excluded_directories) for path in candidates)
    return any(f"{slug.lstrip('-')}-".startswith(f"{excluded_slug}-") for excluded_slug in excluded_slugs)


def _is_exact_slug(slug: str) -> bool:
    """Whether `slug` has Claude Code's form, which keeps every dash."""
    return slug.startswith("-") or slug[1:3] == "--"


def _list_candidates(slug: str) -> list[Path]:
    matches = _list_word_matches(_split_words(slug))
    if not _is_exact_slug(slug):
        return matches
    exact_matches = [path for path in matches if _make_slug(path).lower() == slug.lower()]
    return exact_matches or [path for path in matches if _split_words(path.name) and not slug.endswith("-")]


def _list_word_matches(words: list[str]) -> list[Path]:
    """Return the directories whose path has exactly `words`. Only the disk shows which dashes are separators."""
    drive = Path(f"{words[0]}:/") if words and len(words[0]) == 1 else Path()
    stack = [(drive, words[1:]) if drive.is_absolute() else (Path("/"), words)]
    matches = []
    while stack:
        directory, remaining_words = stack.pop()
        if not remaining_words:
            matches.append(directory)
        with suppress(OSError):
            for child in directory.iterdir():
                child_words = _split_words(child.name)
                is_cycle_risk = not child_words and child.is_symlink()
                if child_words == remaining_words[: len(child_words)] and not is_cycle_risk and child.is_dir():
                    stack.append((child, remaining_words[len(child_words) :]))
    return matches


def _make_slug(directory: Path) -> str:
    return re.sub(r"[^A-Za-z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", str(directory))  # UTF-16 units


def _split_words(name: str) -> list[str]:
    return re.findall(r"[A-Za-z0-9]+", name)
