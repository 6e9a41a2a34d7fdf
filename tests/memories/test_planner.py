"""The planner predicts the outcome without reading back; these tests compare its prediction with the stored state."""

import random
from datetime import UTC, datetime

import pytest

from reverie import Actor

TEXTS = [
    *(f"I live in {city}" for city in ("Porto", "Oslo", "Bern", "Porto, by the river")),
    *(f"Kim was born in {year}" for year in (1970, 1972)),
]


def get_stored_outcome(vault, id):
    memory = vault.get(id)
    if memory.status != "active":
        return "outdated"
    if memory.disputed:
        return "disputed"
    query = "SELECT count(*) FROM edges WHERE source = ? AND relation = 'supersedes'"
    return "superseded" if vault.store.fetch_value(query, [id]) else "created"


@pytest.mark.parametrize("seed", range(8))
def test_plan_outcome_random_writes_matches_stored_state(vault, seed):
    rng = random.Random(seed)
    writers = [vault, vault.acting_as(Actor("agent", "helper", "shop"))]
    outcomes = set()
    for _ in range(40):
        result = rng.choice(writers).remember(
            rng.choice(TEXTS),
            scope=rng.choice([None, "shop"]),
            key=rng.choice([None, None, "home"]),
            observed_at=datetime(2025, rng.randint(1, 12), rng.randint(1, 28), tzinfo=UTC),
        )
        if result.outcome not in ("duplicate", "refined", "pending"):
            assert result.outcome == get_stored_outcome(vault, result.memory.id)
            outcomes.add(result.outcome)
    assert len(outcomes) >= 3
