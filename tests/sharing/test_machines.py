"""A person whose synced machines are both members of a hub."""

import pytest

from tests.support.sharing import DEPLOY_TEXT, recall_texts


@pytest.mark.parametrize("order", [1, -1], ids=["author first", "copy first"])
def test_hub_sync_synced_members_deliver_memory_once(team, tmp_path, order):
    machines = [team.add_member("laptop"), team.add_member("desktop")]
    machines[0].remember(DEPLOY_TEXT, scope="shop")
    machines[1].sync_join(tmp_path / "carried", machines[0].sync_init(tmp_path / "carried").key)
    team.sync_vaults(*machines[::order])
    team.sync_vaults()
    for vault in team.vaults:
        assert recall_texts(vault, "release branch") == [DEPLOY_TEXT]
