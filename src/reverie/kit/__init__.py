"""Memory for an agent loop of your own. The framework adapters are `reverie.kit.langgraph` and `.anthropic`."""

from reverie.kit.agent_memory import AgentMemory

__all__ = ["AgentMemory"]
