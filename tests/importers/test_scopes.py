import re
import shutil
import subprocess

import pytest

from reverie import config, filesystem
from reverie.scopes import delete_cached_scope, is_excluded, resolve_scope


def run_git(directory, *args):
    identity = ["-c", "user.name=Ana", "-c", "user.email=ana@example.com"]
    subprocess.run(["git", "-C", directory, *identity, *args], check=True, capture_output=True)


@pytest.fixture
def make_repository(home):
    if not shutil.which("git"):
        pytest.skip("needs git")
    filesystem.create_private_directory(config.get_home_directory())

    def init_repository(name, remote_url=None):
        (home / name / "src").mkdir(parents=True)
        run_git(home / name, "init")
        run_git(home / name, "commit", "--allow-empty", "-m", "Start")
        if remote_url:
            run_git(home / name, "remote", "add", "origin", remote_url)
        return home / name

    return init_repository


@pytest.mark.parametrize("remote_url", [None, "https://example.com/{}/api"])
def test_resolve_scope_same_directory_name_gives_distinct_scopes(make_repository, remote_url):
    shop, blog = (
        resolve_scope(make_repository(f"{name}/api", remote_url and remote_url.format(name)))
        for name in ("shop", "blog")
    )
    assert shop != blog
    assert re.fullmatch("api-[0-9a-f]{6}", shop)


@pytest.mark.parametrize("remote_url", [None, "https://example.com/ana/shop"])
def test_resolve_scope_worktree_shares_repository_scope(make_repository, home, remote_url):
    shop, worktree = make_repository("shop", remote_url), home / "elsewhere"
    run_git(shop, "worktree", "add", worktree)
    scope = resolve_scope(worktree)
    assert is_excluded(worktree, [str(shop)])
    run_git(shop, "worktree", "remove", worktree)
    assert {
        resolve_scope(directory) for directory in (shop, shop / "src", shop / "gone", worktree, worktree / "src")
    } == {scope}


def test_resolve_scope_equivalent_remote_urls_give_one_scope(make_repository, home, monkeypatch):
    urls = ["git@example.com:Ana/shop.git", "https://ana:pw@example.com/ana/shop/", "ssh://git@example.com:22/ana/shop"]
    scopes = set()
    for number, url in enumerate(urls):
        monkeypatch.setenv("REVERIE_HOME", str(home / f"machine{number}"))
        scopes.add(resolve_scope(make_repository(f"clone{number}", url)))
    assert len(scopes) == 1
    assert scopes.pop().startswith("shop-")


def test_resolve_scope_without_remote_survives_move_and_clone(make_repository, home):
    (home / "shop").mkdir()
    scope = resolve_scope(home / "shop")
    assert resolve_scope(make_repository("shop")) == scope
    moved = (home / "shop").rename(home / "store")
    run_git(home, "clone", moved, "copy")
    assert resolve_scope(moved) == resolve_scope(home / "copy") == scope
    assert resolve_scope(make_repository("shop")) != scope  # a new repository at the old path
    run_git(moved, "remote", "add", "origin", "https://example.com/ana/store")
    assert resolve_scope(moved) == resolve_scope(make_repository("fresh", "git@example.com:ana/store")) == scope


def test_resolve_scope_remote_with_new_owner_or_host_keeps_scope(make_repository):
    shop = make_repository("shop", "https://example.com/ana/shop")
    scope = resolve_scope(shop)
    run_git(shop, "remote", "set-url", "origin", "git@example.org:team/shop.git")
    assert resolve_scope(shop) == resolve_scope(make_repository("fresh", "https://example.org/team/shop")) == scope


def test_resolve_scope_other_project_at_same_path_gets_new_scope(make_repository, home):
    api = make_repository("api", "https://example.com/ana/api")
    scopes = {resolve_scope(api)}
    api.rename(home / "archive")
    scopes.add(resolve_scope(make_repository("api", "https://example.com/ben/api")))
    run_git(api, "remote", "set-url", "origin", "https://example.com/ben/blog")
    assert len(scopes | {resolve_scope(api)}) == 3


def test_resolve_scope_home_repository_is_global(make_repository, home):
    run_git(home, "init")
    assert resolve_scope(home) is resolve_scope(home.parent) is None
    assert resolve_scope(home / "a") != resolve_scope(home / "b")


def test_resolve_scope_foreign_path_uses_directory_name():
    assert (
        resolve_scope("/nowhere/shop/.claude/worktrees/fix")
        == resolve_scope("/nowhere/shop")
        != resolve_scope("/elsewhere/shop")
    )
    assert resolve_scope("C:\\Users\\ana\\商店").startswith("商店-")


def test_delete_cached_scope_removes_only_its_entries(make_repository):
    shop, blog = (resolve_scope(make_repository(name, f"https://example.com/{name}")) for name in ("shop", "blog"))
    delete_cached_scope(shop)
    assert {entry.read_text(encoding="utf-8") for entry in (config.get_home_directory() / "projects").iterdir()} == {
        blog
    }


def test_import_relative_cwd_ignores_process_directory(make_repository, transcript, vault, list_messages, monkeypatch):
    shop, blog = make_repository("shop"), make_repository("blog")
    monkeypatch.chdir(blog)
    transcript.add_user_message("Said somewhere", cwd=".")
    transcript.add_user_message("Said in the shop", cwd=str(shop))
    transcript.add_user_message("Said there too", cwd="[removed]")
    vault.import_path(transcript.path)
    unknown, *others = (message.scope for message in list_messages())
    assert unknown.startswith("unknown-")
    assert others == [resolve_scope(shop)] * 2
