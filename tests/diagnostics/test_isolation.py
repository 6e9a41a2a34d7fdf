import pytest

from reverie import Vault, config, registry
from reverie.diagnostics.isolation import READS_BY_ID, READS_BY_QUERY
from reverie.storage import ledger
from tests.support.governance import insert_message

WRITE_METHODS = """
acting_as add_skill adopt alias approve ask_to_forget backup brief capture checkpoint close dream dream_all
dream_if_due edit export export_skills feedback grant import_export import_path index ingest mount refresh_generated
reject remember request_erasure resolve restore retire revoke rollback set_block state_fact suggest_learning
sync_if_joined sync_rules undo unmount verify_if_due vote dream_again reinstate
find_fix sync sync_exclude sync_if_enabled sync_init sync_join sync_leave sync_remove
"""
# For an intact vault these return no text and no id, or only what a hub sent to this vault.
DATA_FREE_METHODS = "assess count_pending dream_due last_verification path recompute settings verify verify_isolation"
DATA_FREE_METHODS += " estimate_dream sync_key sync_status"


def test_verify_isolation_passes_every_read_method_without_writing(vault):
    insert_message(vault, "Our own data")
    head_seq = ledger.get_head_seq(vault.store)
    result = vault.verify_isolation()
    assert result.problems == []
    assert result.calls == [*READS_BY_ID, *READS_BY_QUERY]
    assert ledger.get_head_seq(vault.store) == head_seq
    assert not vault.store.sidecar_directory.exists()


@pytest.mark.parametrize(("method_name", "expected_leaks"), [("get", ["get"]), ("recall", ["recall", "reflect"])])
def test_verify_isolation_detects_cache_shared_between_vaults(vault, monkeypatch, method_name, expected_leaks):
    original_method, shared_cache = getattr(Vault, method_name), {}

    def call_with_cache(self, key, *args, **kwargs):
        return shared_cache.setdefault(key, original_method(self, key, *args, **kwargs))

    monkeypatch.setattr(Vault, method_name, call_with_cache)
    assert vault.verify_isolation().problems == [f"{name}() leaked another vault's data" for name in expected_leaks]


def test_verify_isolation_detects_hard_linked_vaults(vault):
    config.get_vault_path("duplicate").hardlink_to(vault.path)
    (problem,) = vault.verify_isolation().problems
    assert "default and duplicate" in problem
    registry.remove_vault("duplicate")
    assert vault.verify_isolation().ok


def test_verify_isolation_covers_every_read_method():
    public_names = {name for name in dir(Vault) if not name.startswith(("_", "hub_"))}
    assert public_names - {*WRITE_METHODS.split(), *DATA_FREE_METHODS.split()} == {*READS_BY_ID, *READS_BY_QUERY}
