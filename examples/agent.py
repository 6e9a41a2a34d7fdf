"""A terminal agent with long-term memory: python examples/agent.py PROVIDER:MODEL

It shares its memory of the working directory's project with your other agents. Needs the extra `llm`.
"""

import sys

from pydantic_ai import Agent

from reverie.kit import AgentMemory

INSTRUCTIONS = "You are a concise assistant. Recall before you ask, and remember what will matter later."


def main(model: str) -> None:
    with AgentMemory("terminal-agent") as memory:
        agent = Agent(model, tools=memory.tools)
        history = []
        for line in sys.stdin:
            if not (prompt := line.strip()):
                continue
            instructions = [INSTRUCTIONS, memory.get_context(prompt)]
            result = agent.run_sync(prompt, instructions=instructions, message_history=history)
            history = result.all_messages()
            memory.record_turn([{"role": "user", "content": prompt}, {"role": "assistant", "content": result.output}])
            print(result.output, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
