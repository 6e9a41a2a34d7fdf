from types import SimpleNamespace

import pytest

import reverie
from reverie import Actor, Message, config
from tests.support.governance import SECRET_TEXT, START_TIME, insert_conflict, insert_message


@pytest.fixture
def other_vault():
    with reverie.open(config.get_vault_path("other")) as vault:
        yield vault


@pytest.fixture
def sample_ids(vault):
    """Populate `vault` with every kind of row, and return the ids of two memories that quote one message."""
    local_time = START_TIME.astimezone(reverie.Settings(timezone="Asia/Shanghai").zone)
    text = f"{SECRET_TEXT}. I like tea.\r\n# 我住在杭州 \u2028 ```🎉"
    vault.ingest([Message("1", "../talk", local_time, "user", text, "Ána", "shop/api", source="talk.jsonl", line=4)])
    secret_id = vault.remember(SECRET_TEXT, scope="shop/api", quote=SECRET_TEXT).memory.id
    tea_id = vault.remember("Likes tea", kind="preference", quote="I like tea", cues=["drink"]).memory.id
    vault.edit(tea_id, "Likes green tea")
    vault.remember("Lives in Porto", key="home", observed_at=START_TIME)
    vault.remember("Lives in Oslo", key="home")
    insert_conflict(vault)
    vault.acting_as(Actor("agent", "codex")).remember("Use pnpm", kind="rule", when="installing")
    vault.set_block("persona", "Be brief.")
    vault.forget(insert_message(vault, "Zanzibar", ref="erased"))
    vault.context()
    return SimpleNamespace(secret=secret_id, tea=tea_id)
