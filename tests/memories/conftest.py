from datetime import UTC, datetime

import pytest

from reverie import Actor
from reverie.errors import ModelUnavailable
from reverie.inference import loader


@pytest.fixture
def month_start():
    return lambda number: datetime(2025, number, 1, tzinfo=UTC)


@pytest.fixture
def agent(vault):
    return vault.acting_as(Actor("agent", "helper", "shop"))


@pytest.fixture
def get_active_texts(vault):

    return lambda: {memory.text for memory in vault.memories(all_scopes=True, limit=1000)}


@pytest.fixture
def embedder(vault):
    try:
        return loader.load_embedder(vault.settings)
    except ModelUnavailable as error:
        pytest.skip(f"needs the embedding model: {error}")
