"""For any order of writes, edits and retirements, `as_of` agrees with a reference model."""

import tempfile
from datetime import UTC, datetime, timedelta
from math import inf
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import reverie

KEYS, DAYS = ("kettle", "ladder"), 30
NO_VALUE = None, inf
keys, values = st.sampled_from(KEYS), st.sampled_from(["amber", "birch", "cobalt"])


def get_day_start(day):
    return datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=day)


class ValidityMachine(RuleBasedStateMachine):
    """The reference model: a key's value on a day is the last one stated by then, unless it has been retired."""

    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.vault = reverie.open(Path(self.directory.name) / "vault.db")
        self.statements = {key: {} for key in KEYS}  # (text, retirement day), by the day of the statement

    def teardown(self):
        assert self.vault.verify().ok
        self.vault.close()
        self.directory.cleanup()

    def get_expected_value(self, key, day):
        text, end_day = self.statements[key].get(
            max((stated_day for stated_day in self.statements[key] if stated_day <= day), default=-1), NO_VALUE
        )
        return (text, end_day) if day < end_day else NO_VALUE

    def list_editable_memories(self):
        return [memory for memory in self.vault.memories() if max(self.statements[memory.key]) < DAYS]

    def draw_later_day(self, data, key):
        return data.draw(st.integers(max(self.statements[key]) + 1, DAYS))

    @rule(key=keys, value=values, data=st.data())
    def write_memory(self, key, value, data):
        day = data.draw(
            st.sampled_from([stated_day for stated_day in range(DAYS) if stated_day not in self.statements[key]])
        )
        self.vault.remember(f"{key} {value}", key=key, observed_at=get_day_start(day))
        text, end_day = self.get_expected_value(key, day)
        self.statements[key][day] = f"{key} {value}", end_day if text == f"{key} {value}" else inf

    @precondition(list_editable_memories)
    @rule(value=values, data=st.data())
    def edit_memory(self, value, data):
        memory = data.draw(st.sampled_from(self.list_editable_memories()))
        day, text = self.draw_later_day(data, memory.key), f"{memory.key} {value}"
        if text != memory.text:
            self.vault.edit(memory.id, text, observed_at=get_day_start(day))
            self.statements[memory.key][day] = text, inf

    @precondition(list_editable_memories)
    @rule(data=st.data())
    def retire_memory(self, data):
        memory = data.draw(st.sampled_from(self.list_editable_memories()))
        day = self.draw_later_day(data, memory.key)
        self.vault.retire(memory.id, at=get_day_start(day))
        self.statements[memory.key][max(self.statements[memory.key])] = memory.text, day

    @invariant()
    def check_recall_matches_model(self):
        boundaries = {
            boundary
            for by_day in self.statements.values()
            for stated_day, (_, end_day) in by_day.items()
            for boundary in (stated_day, end_day)
        } - {inf}
        for day in [*boundaries, *(boundary - 0.5 for boundary in boundaries), None]:
            as_of = None if day is None else get_day_start(day)
            hits = self.vault.recall(" ".join(KEYS), as_of=as_of, mode="fast", floor=False)
            expected = [self.get_expected_value(key, DAYS if day is None else day)[0] for key in KEYS]
            assert sorted(hit.text for hit in hits) == [text for text in expected if text], day


TestValidity = ValidityMachine.TestCase
TestValidity.settings = settings(settings.get_profile("seeded"), max_examples=20, stateful_step_count=12)
