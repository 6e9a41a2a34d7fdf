"""A key-value view of an agent's memories, on which the framework adapters are built.

An item is a fact with a `key`, so it has history, is found by recall, and can be reviewed and erased like any other.
Its text starts with its name, so that two items with one content are never merged.
"""

from reverie import Memory, NotAllowed
from reverie.kit.agent_memory import AgentMemory
from reverie.storage.memories import list_memories_by_key_prefix


class ItemStore:
    def __init__(self, memory: AgentMemory, key_prefix: str) -> None:
        self.vault, self.scope, self.key_prefix = memory.vault, memory.scope, key_prefix
        self._validate_write = memory.validate_write

    def get_items(self, name_prefix: str = "") -> dict[str, Memory]:
        memories = list_memories_by_key_prefix(self.vault.store, self.key_prefix + name_prefix, self.scope)
        return {(memory.key or "").removeprefix(self.key_prefix): memory for memory in memories}

    def find_item(self, name: str) -> Memory | None:
        return self.get_items(name).get(name)

    def put_item(self, name: str, content: str) -> None:
        self._validate_write()
        text = f"{name}\n{content}"
        if item := self.find_item(name):
            memory = self.vault.edit(item.id, text)
        else:
            memory = self.vault.remember(text, scope=self.scope, key=self.key_prefix + name).memory
        if memory.status == "pending":
            raise NotAllowed(f"The change to {name} waits for the person in `reverie review`.")

    def delete_item(self, name: str) -> None:
        if (item := self.find_item(name)) and self.vault.retire(item.id).status == "active":
            raise NotAllowed(f"The removal of {name} waits for the person in `reverie review`.")


def get_item_content(item: Memory) -> str:
    return item.text.partition("\n")[2]
