"""The files in the sync directory, the key, and the list of machines."""

import random
import shutil
import string

import pytest

import reverie
from reverie import Actor, InvalidInput, NotAllowed, StorageError
from reverie.sync import publisher
from tests.support.sync import assert_converged, connect_machines, converge, deliver_files, make_message


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.glob("*/*")}


def test_sync_directory_reveals_no_text_name_or_key(pair):
    laptop, _ = pair
    laptop.vault.remember("Rent goes to Quillfeather", scope="household")
    converge(*pair)
    content = b"".join(bytes(path) + content for path, content in read_files(laptop.directory).items())
    key = laptop.membership.key
    for secret in b"Quillfeather", b"household", b"laptop", key.encode(), bytes.fromhex(key):
        assert secret not in content


def test_sync_writes_only_own_files_and_none_without_changes(pair):
    laptop, desktop = pair
    desktop.vault.remember("Tests use pytest")
    desktop.vault.sync()
    deliver_files(*pair)
    files_before = read_files(laptop.directory)
    laptop.vault.sync()
    files_after = read_files(laptop.directory)
    assert {path.parts[0] for path, _ in files_before.items() ^ files_after.items()} == {laptop.membership.machine}
    laptop.vault.context(session="s1")
    laptop.vault.sync()
    assert read_files(laptop.directory) == files_after


@pytest.mark.parametrize(
    ("damage", "report"),
    [
        (lambda path: path.unlink(), "waiting"),
        (lambda path: path.write_bytes(path.read_bytes()[:-5]), "waiting"),
        (lambda path: path.write_bytes(b""), "waiting"),
        (lambda path: path.write_bytes(path.read_bytes()[:-5] + b"12345"), "problems"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"sync-1", b"sync-2", 1)), "problems"),
        (lambda path: path.write_bytes(max(map(type(path).read_bytes, path.parent.iterdir()), key=len)), "problems"),
    ],
    ids=["late", "half-copied", "empty", "altered", "newer format", "swapped"],
)
def test_sync_damaged_segment_is_named_and_nothing_is_applied(pair, monkeypatch, damage, report):
    laptop, desktop = pair
    monkeypatch.setattr(publisher, "MAX_SEGMENT_ENTRIES", 4)
    laptop.vault.ingest([make_message(index, f"Message {index}") for index in range(9)])
    laptop.vault.sync()
    laptop.send_files(desktop)
    paths = (desktop.directory / laptop.membership.machine).glob("*.segment")
    damage(path := min(paths, key=lambda path: path.stat().st_size))
    [line] = getattr(desktop.vault.sync(), report)
    assert path.name in line
    assert desktop.list_messages() == []
    laptop.send_files(desktop)
    assert desktop.vault.sync().messages == 9


def test_sync_rewrites_own_missing_files_and_deletes_stale_ones(pair):
    laptop, desktop = pair
    laptop.vault.remember("Tests use pytest")
    id = laptop.vault.remember("Rent goes to Quillfeather").memory.id
    laptop.vault.sync()
    stale_files = read_files(laptop.directory)
    laptop.vault.forget(id)
    assert b"Quillfeather" not in laptop.read_all_bytes()
    for path in laptop.replica_path.iterdir():
        path.unlink()
    for path, content in stale_files.items():
        (laptop.directory / path).write_bytes(content)
    converge(*pair)
    assert b"Quillfeather" not in laptop.read_all_bytes()
    assert desktop.list_memories() == ["Tests use pytest"]


def test_sync_many_small_changes_keeps_few_files(pair):
    for index in range(32):
        pair[0].vault.ingest([make_message(index, f"Message {index}")])
        pair[0].vault.sync()
    assert len(list(pair[0].replica_path.iterdir())) <= 6


def test_sync_copied_home_becomes_another_machine(pair, make_machine):
    laptop, _ = pair
    (copy := make_machine("copy")).vault.close()
    laptop.vault.close()
    shutil.copytree(laptop.vault.path.parent, copy.vault.path.parent, dirs_exist_ok=True)
    for machine in laptop, copy:
        machine.vault = reverie.open(machine.vault.path)
        machine.vault.remember(f"The {machine.name} is charged", key=machine.name)
    for machine in laptop, copy, laptop:  # both use the laptop's directory
        machine.vault.sync()
    assert copy.membership.machine != laptop.membership.machine
    assert len(laptop.list_memories()) == 2


def test_remove_machine_replaces_key_and_keeps_its_records(make_machine):
    laptop, desktop, lost = machines = [make_machine(name) for name in ("laptop", "desktop", "lost")]
    connect_machines(*machines)
    lost.vault.remember("Tests use pytest")
    lost.vault.sync()
    lost.send_files(laptop)
    key = laptop.vault.sync_remove("lost").key
    assert key != lost.membership.key
    assert not (laptop.directory / lost.membership.machine).exists()

    desktop.vault.remember("Releases go out on Tuesdays")
    for machine in desktop, lost:
        laptop.send_files(machine)
        with pytest.raises(InvalidInput, match="key was replaced"):
            machine.vault.sync()
    desktop.vault.sync_join(desktop.directory, key)
    converge(laptop, desktop)
    assert laptop.list_memories() == ["Releases go out on Tuesdays", "Tests use pytest"]
    assert {machine.name for machine in desktop.vault.sync_status().machines} == {"laptop", "desktop"}
    assert_converged(laptop, desktop)


def test_leave_removes_machine_and_its_files(pair):
    laptop, desktop = pair
    desktop.vault.remember("Tests use pytest")
    converge(*pair)
    desktop.vault.sync_leave()
    shutil.copytree(desktop.directory, laptop.directory, dirs_exist_ok=True)
    laptop.vault.sync()
    assert [machine.name for machine in laptop.vault.sync_status().machines] == ["laptop"]
    assert list(laptop.directory.iterdir()) == [laptop.replica_path]
    assert desktop.vault.sync_if_enabled() is None
    laptop.vault.sync_leave()
    assert list(laptop.directory.iterdir()) == []


@pytest.mark.parametrize("key", ["0" * 64, "short"])
def test_join_wrong_key_is_refused(pair, make_machine, key):
    vault = make_machine("new").vault
    with pytest.raises(InvalidInput, match="key"):
        vault.sync_join(pair[0].directory, key)
    assert vault.sync_if_enabled() is None


def test_init_directory_in_use_is_refused(pair, make_machine):
    with pytest.raises(InvalidInput, match="sync join"):
        make_machine("new").vault.sync_init(pair[0].directory)


def test_sync_key_for_agent_is_refused(pair):
    agent_vault = pair[0].vault.acting_as(Actor("agent", "bot", "shop"))
    with pytest.raises(NotAllowed):
        agent_vault.sync_key()
    assert agent_vault.status().sync is None


def test_forget_missing_directory_is_incomplete_until_it_returns(pair, tmp_path):
    laptop, _ = pair
    id = laptop.vault.remember("Rent goes to Quillfeather").memory.id
    laptop.vault.sync()
    laptop.directory.rename(tmp_path / "unmounted")
    receipt = laptop.vault.forget(id)
    assert not receipt.complete
    with pytest.raises(StorageError, match="is missing"):
        laptop.vault.sync()
    (tmp_path / "unmounted").rename(laptop.directory)
    laptop.vault.sync()
    assert laptop.vault.check_receipt(receipt.id).ok
    assert b"Quillfeather" not in laptop.read_all_bytes()


def test_quick_sync_with_full_segment_receives_it(pair):
    laptop, desktop = pair
    rng = random.Random(1)
    words = ["".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(20_000)]
    texts = [" ".join(rng.choices(words, k=500)) for _ in range(200)]
    laptop.vault.ingest([make_message(index, text, role="assistant") for index, text in enumerate(texts)])
    assert laptop.vault.sync().published_bytes > 450_000  # the size of a full segment of real conversations
    deliver_files(laptop, desktop)
    assert desktop.vault.sync_if_enabled(quick=True).messages == len(texts)
