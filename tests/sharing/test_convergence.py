"""Five vaults under random writes, erasures and failures converge on the same shared view."""

import random
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from reverie.sharing.hub.member import open_member, save_membership
from reverie.sharing.types import HubUnreachable
from tests.support.sharing import (
    find_files_containing,
    patch_clock,
)

# Exits without clean-up immediately before or after the nth commit in the mirror, the vault or the hub.
CRASHING_SYNC_SCRIPT = """
import contextlib, os, sys, psycopg, reverie

vault = reverie.open(sys.argv[1])
Store = type(vault.store)
remaining_steps = int(sys.argv[2])

def count_down():
    global remaining_steps
    remaining_steps -= 1
    if remaining_steps < 0:
        os._exit(9)

def add_crash_points(transaction):
    @contextlib.contextmanager
    def run_transaction(*arguments):
        with transaction(*arguments) as handle:
            yield handle
            count_down()
        count_down()
    return run_transaction

Store.write = add_crash_points(Store.write)
psycopg.Connection.transaction = add_crash_points(psycopg.Connection.transaction)
vault.hub_sync()
"""


@contextmanager
def drop_connection_after(vault, port, max_bytes):
    """Route one connection through a TCP proxy that closes it after `max_bytes` bytes."""

    def forward_bytes(source, sink):
        nonlocal max_bytes
        with suppress(OSError):
            while (data := source.recv(4096)) and (max_bytes := max_bytes - len(data)) > 0:
                sink.sendall(data)
        for endpoint in source, sink:
            with suppress(OSError):
                endpoint.shutdown(socket.SHUT_RDWR)

    def serve_connection():
        with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as server:
            response_thread = threading.Thread(target=forward_bytes, args=(server, client))
            response_thread.start()
            forward_bytes(client, server)
            response_thread.join()

    with socket.create_server(("127.0.0.1", 0)) as listener, open_member(vault.store) as member:
        membership, thread = member.membership, threading.Thread(target=serve_connection, daemon=True)
        save_membership(
            vault.store, replace(membership, login=membership.login | {"port": str(listener.getsockname()[1])})
        )
        thread.start()
        yield
        save_membership(vault.store, membership)
        thread.join()


def get_shared_view(vault):
    name = vault.path.stem
    hits = vault.recall(
        "crate", all_scopes=True, mode="fast", floor=False, limit=500, now=datetime(2100, 1, 1, tzinfo=UTC)
    )
    overruled_refs = {
        side.ref
        for ruling in vault.hub_conflicts(settled=True)
        for side in ruling.sides
        if ruling.keep not in (side.ref, "both")
    }
    view = {hit.id if hit.mount else f"{hit.id}@{name}": (hit.text, hit.scope, hit.record.disputed) for hit in hits}
    return {
        ref: fields for ref, fields in view.items() if not (ref in overruled_refs and ref.endswith(f"@{name}"))
    }, overruled_refs


@pytest.mark.parametrize("seed", [1, 2])
def test_sync_under_random_operations_and_failures_converges(team, server, seed):
    rng, scopes = random.Random(seed), ("shop", "blog")
    for name in "ana", "ben", "cho", "dev":
        team.add_member(name, *scopes)
    team.lead.hub_publish("blog")
    team.lead.hub_change_model('version = 1\n[[precedence]]\nscope = "shop"\nprefer = "newer"')
    clock_skews = {vault: timedelta(days=rng.uniform(-400, 400)) for vault in team.vaults}
    erased, drop_count, kill_count = [], 0, 0
    actions = ["write"] * 50 + ["edit", "retire", "erase"] * 7 + ["sync"] * 20 + ["drop"] * 10 + ["kill"] * 3
    actions += ["merge", "rule"] * 2 + ["restart"]
    rng.shuffle(actions)

    for step, action in enumerate(actions):
        vault = team.lead if action in ("merge", "rule") else rng.choice(team.vaults)
        own_memories = sorted(vault.memories(all_scopes=True, limit=-1), key=lambda memory: memory.text)
        clock = datetime.now(UTC) + clock_skews[vault]
        text = f"Crate {step} holds thing{step}x"
        with patch_clock(clock):
            if action == "write":
                vault.remember(text, scope=rng.choice(scopes), key=f"crate {rng.randrange(12)}")
            elif action == "edit" and own_memories:
                vault.edit(rng.choice(own_memories).id, text)
            elif action == "retire" and own_memories:
                vault.retire(rng.choice(own_memories).id)
            elif action == "erase" and own_memories:
                erased.append(memory := rng.choice(own_memories))
                vault.forget(memory.id)
            elif action == "sync":
                team.sync_vaults(vault)
            elif action == "merge":
                vault.hub_merge()
            elif action == "rule" and (pending_conflicts := vault.hub_conflicts()):
                vault.hub_rule(pending_conflicts[0].id, pending_conflicts[0].sides[0].ref, "Checked")
            elif action == "drop":
                with drop_connection_after(vault, server.port, rng.randrange(1_000, 12_000)):
                    try:
                        vault.hub_sync()
                    except HubUnreachable:
                        drop_count += 1
            elif action == "kill":
                command = [sys.executable, "-c", CRASHING_SYNC_SCRIPT, vault.path, str(rng.randrange(4, 36))]
                kill_count += subprocess.run(command).returncode == 9
            elif action == "restart":
                server.stop()
                try:
                    with pytest.raises(HubUnreachable):
                        vault.hub_sync()
                finally:
                    server.start()
    team.sync_vaults(*team.vaults)
    team.lead.hub_merge()
    team.sync_vaults()

    assert drop_count
    assert kill_count
    assert erased
    view, overruled_refs = get_shared_view(team.lead)
    written_texts = {
        f"{memory.id}@{vault.path.stem}": memory.text
        for vault in team.vaults
        for memory in vault.memories(all_scopes=True, limit=-1)
    }
    assert overruled_refs
    assert {ref: fields[0] for ref, fields in view.items()} == {
        ref: text for ref, text in written_texts.items() if ref not in overruled_refs
    }
    for vault in team.vaults:
        assert get_shared_view(vault) == (view, overruled_refs)
        assert vault.hub_sync(check=True).rejected == []
        assert vault.hub_status().unconfirmed == []
        assert vault.verify().ok
        assert vault.recompute(min(overruled_refs)).same
    hub_payloads = str(team.execute_sql("SELECT payload FROM reverie.records"))
    erased_terms = [memory.text.split()[-1] for memory in erased]
    assert find_files_containing(*erased_terms) == []
    assert [term for term in erased_terms if term in hub_payloads] == []
