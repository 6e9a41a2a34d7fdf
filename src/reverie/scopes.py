"""Resolution of a directory to its project scope.

A repository's scope is derived from its remote URL, so that all clones agree. Without a remote, it is derived from the
path where the repository is first seen, and pinned in the Git directory. The prompt hook resolves a scope on every
prompt, so this module reads Git's files directly and starts no process.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath, PureWindowsPath

from reverie import filesystem

PIN_FILE_NAME = "reverie-scope"
MAX_LOCAL_CLONE_DEPTH = 4  # ends a cycle of local remotes

# These lengths determine stored scope names.
SCOPE_HASH_CHARS = 6
MAX_SLUG_CHARS = 40
MAX_PLACEHOLDER_NAME_CHARS = 24


def resolve_scope(directory: str | os.PathLike[str], remote_url: str | None = None) -> str | None:
    """Return the scope of `directory`, such as `shop-3fa9c1`, or None for the home directory and its ancestors.

    `remote_url` is the URL that a transcript recorded; it is used if `directory` no longer exists. The result may be
    pinned in the Git directory and cached in Reverie's home.
    """
    if os.name != "nt" and (windows_path := PureWindowsPath(directory)).drive.endswith(":"):
        return _resolve_remote_scope(remote_url) if remote_url else _compute_path_scope(windows_path)
    path = _resolve_path(directory)
    candidates = _list_root_candidates(path)
    if not candidates:
        return None
    is_missing = False
    for candidate in candidates:
        if git_directory := _find_git_directory(candidate):
            scope = _resolve_repository_scope(git_directory)
            _cache_scope(str(candidate), scope)
            return scope
        if not os.path.isdir(candidate):  # noqa: PTH112 - Path.is_dir raises on an unreadable directory
            is_missing = True
            if cached_scope := _read_cached_scope(str(candidate)):
                return cached_scope
    if is_missing and remote_url:
        return _resolve_remote_scope(remote_url)
    return _compute_path_scope(Path(re.split(r"[/\\]\.(?:claude[/\\])?worktrees[/\\]", str(path))[0]))


def make_placeholder_scope(project_name: str) -> str:
    """Return a scope for a client's project `project_name` whose directory cannot be found."""
    short_name = "-".join(project_name.split("-")[-2:])[:MAX_PLACEHOLDER_NAME_CHARS]
    return _format_scope(short_name, project_name.strip("-"))


def find_checkout_root(directory: str | os.PathLike[str]) -> Path | None:
    """Return the root of the Git checkout that contains `directory`."""
    return next((path for path in _list_root_candidates(_resolve_path(directory)) if _find_git_directory(path)), None)


def find_branch(directory: str | os.PathLike[str]) -> str | None:
    """Return the branch of the checkout or worktree that contains `directory`, or None if it has none."""
    if not (root := find_checkout_root(directory)):
        return None
    link = _read_text_or_empty(root / ".git").removeprefix("gitdir:").strip()
    return _read_text_or_empty(root / (link or ".git") / "HEAD").partition("refs/heads/")[2] or None


def is_excluded(directory: str | os.PathLike[str], excluded_directories: Iterable[str]) -> bool:
    """Whether `directory`, or the repository of which it is a worktree, is in one of `excluded_directories`."""
    if not (roots := [_resolve_path(root) for root in excluded_directories]):
        return False
    path = _resolve_path(directory)
    git_directory = _find_git_directory(find_checkout_root(path) or path) or path
    return any(path.is_relative_to(root) or git_directory.is_relative_to(root) for root in roots)


def is_scope_excluded(scope: str, excluded_directories: Iterable[str]) -> bool:
    """Whether a directory of the project `scope` is in one of `excluded_directories`.

    A scope does not record its directories, so this walks the excluded ones.
    """
    for root in map(_resolve_path, excluded_directories):
        if _has_scope(root, scope):  # it may have been deleted
            return True
        for directory, names, file_names in root.walk():
            is_checkout = ".git" in names or ".git" in file_names
            if _compute_path_scope(directory) == scope or (is_checkout and _has_scope(directory, scope)):
                return True
            names[:] = [name for name in names if not name.startswith(".") and name != "node_modules"]
    return False


def list_cached_scopes() -> set[str]:
    return {_read_text_or_empty(entry_path) for entry_path in _get_cache_directory().glob("*")} - {""}


def delete_cached_scope(scope: str) -> None:
    """Delete the cache entries that map directories and remotes to `scope`."""
    for entry_path in _get_cache_directory().glob("*"):
        if _read_text_or_empty(entry_path) == scope:
            entry_path.unlink(missing_ok=True)


def make_slug(name: str) -> str:
    """Return a directory or repository `name` as it is spelled in a scope."""
    words = "".join(character if character.isalnum() else " " for character in name.lower()).split()
    return "-".join(words)[:MAX_SLUG_CHARS]


def find_short_name(scope: str) -> str | None:
    """Return `scope` without its hash suffix, or None if it has none (a manually named scope)."""
    name, _, suffix = scope.rpartition("-")
    return name if name and len(suffix) == SCOPE_HASH_CHARS and not suffix.strip("0123456789abcdef") else None


def hash_scope(scope: str | None) -> str:
    """Return an identifier of `scope` for places where its name must not appear."""
    return compute_digest(scope or "")[:16]


def compute_digest(text: str) -> str:
    """Return the hexadecimal SHA-256 of `text`, which may contain lone surrogates."""
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()


def _has_scope(directory: Path, scope: str) -> bool:
    """`resolve_scope` pins and caches its result, so it is called only if the remote's URL has the project's name."""
    if scope in (_read_cached_scope(str(directory)), _compute_path_scope(directory)):
        return True
    git_directory, short_name = _find_git_directory(directory), find_short_name(scope)
    remote_url = (git_directory and _find_remote_url(git_directory)) or ""
    return bool(short_name and short_name in re.sub(r"[\W_]+", "-", remote_url.lower())) and (
        resolve_scope(directory) == scope
    )


def _resolve_path(directory: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(directory)))  # noqa: PTH111 - these never raise


def _list_root_candidates(path: Path) -> list[Path]:
    """Return `path` and its ancestors below home: a dotfiles repository in home must not contain every project."""
    home = _resolve_path("~")
    return [candidate for candidate in (path, *path.parents) if candidate.name and not home.is_relative_to(candidate)]


def _read_text_or_empty(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError:
        return ""


def _find_git_directory(checkout_root: Path) -> Path | None:
    """Return the Git directory that all worktrees of `checkout_root` share."""
    git_directory = checkout_root / ".git"
    if link := _read_text_or_empty(git_directory):
        git_directory = _resolve_path(checkout_root / link.removeprefix("gitdir:").strip())
        return git_directory.parent.parent if git_directory.parent.name == "worktrees" else git_directory
    return git_directory if _read_text_or_empty(git_directory / "HEAD") else None


def _find_remote_url(git_directory: Path) -> str | None:
    git_config = _read_text_or_empty(git_directory / "config")
    urls: dict[str, str] = dict(re.findall(r'(?m)^\s*\[remote "(.*)"\][^\[]*?^\s*url\s*=\s*"?([^"\n]+)', git_config))
    return urls.get("origin") or next(iter(urls.values()), None)


def _resolve_repository_scope(git_directory: Path, remaining_depth: int = MAX_LOCAL_CLONE_DEPTH) -> str:
    pin_path = git_directory / PIN_FILE_NAME
    pinned_scope, remote_url = _read_text_or_empty(pin_path), _find_remote_url(git_directory)
    if remote_url and ":" in remote_url[2:] and not remote_url.startswith("file://"):
        clone_key = _get_clone_key(git_directory)
        scope = _resolve_remote_scope(remote_url, pinned_scope, clone_key and _read_cached_scope(clone_key))
        if clone_key:
            _cache_scope(clone_key, scope)
        return scope
    if pinned_scope:
        return pinned_scope
    root = git_directory.parent if git_directory.name == ".git" else git_directory
    if remote_url and remaining_depth:  # a clone of a local repository shares its scope
        origin = _resolve_path(root / remote_url.removeprefix("file://"))
        scope = _resolve_repository_scope(_find_git_directory(origin) or origin, remaining_depth - 1)
    elif not _read_text_or_empty(git_directory / "HEAD"):
        return _read_cached_scope(str(root)) or _compute_path_scope(root)
    else:
        scope = _compute_path_scope(root, previous_scope=_read_cached_scope(str(root)))
    try:
        with pin_path.open("x", encoding="utf-8") as pin_file:
            pin_file.write(scope + "\n")
    except OSError:  # the directory is read-only, or another process created the file first
        return _read_text_or_empty(pin_path) or (scope if remote_url else _compute_path_scope(root))
    return scope


def _get_clone_key(git_directory: Path) -> str:
    """Return a cache key that a later clone at the same path does not share, or "" if there is none."""
    with suppress(OSError):  # Git writes this file once, when it creates the repository
        return f"{git_directory} {(git_directory / 'description').stat().st_mtime_ns}"
    return ""


def _resolve_remote_scope(url: str, pinned_scope: str = "", previous_scope: str = "") -> str:
    """Return one scope for every spelling of `url`. A scope pinned before the remote was added applies to clones.

    `previous_scope`, which the clone had under its earlier URL, is kept if only the owner or the host has changed.
    Under another name, the clone may be a new project that started from a template.
    """
    scheme, _, location = url.strip().lower().rpartition("://")
    host, _, path = re.sub(r"^[^/]*@", "", location).partition("/" if scheme else ":")
    path = path.strip("/").removesuffix(".git")
    address = f"{host.partition(':')[0]}/{path}"
    if not (scope := _read_cached_scope(address)):
        name = path.rpartition("/")[2]
        is_moved = find_short_name(previous_scope) == make_slug(name)
        scope = pinned_scope or (previous_scope if is_moved else _format_scope(name, address))
        _cache_scope(address, scope)
    return pinned_scope or scope


def _compute_path_scope(path: PurePath, previous_scope: str = "") -> str:
    """`previous_scope` belongs to an earlier repository at `path`; hashing it gives the new one a distinct scope."""
    return _format_scope(path.name.removesuffix(".git"), path.as_posix() + previous_scope)


def _format_scope(name: str, identity: str) -> str:
    return f"{make_slug(name) or 'project'}-{compute_digest(identity)[:SCOPE_HASH_CHARS]}"


def _get_cache_directory() -> Path:
    return filesystem.get_home_directory() / "projects"


def _get_cache_path(key: str) -> Path:
    return _get_cache_directory() / compute_digest(key)[:24]


def _read_cached_scope(key: str) -> str:
    return _read_text_or_empty(_get_cache_path(key))


def _cache_scope(key: str, scope: str) -> None:
    """Store `scope` for use after its checkout is deleted. This never creates Reverie's home directory."""
    with suppress(OSError):
        if _read_cached_scope(key) != scope and filesystem.get_home_directory().is_dir():
            filesystem.write_atomically(_get_cache_path(key), scope)
