import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from reverie.kit import AgentMemory


class _Handler(BaseHTTPRequestHandler):
    """Answers OpenAI chat completions and Anthropic messages with the next (tool, arguments) of the script."""

    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        call = self.server.script.pop(0) if self.server.script else None
        call_id = f"call_{len(self.server.requests)}"
        if "/messages" in self.path:
            block = {"type": "tool_use", "id": call_id, "name": call[0], "input": call[1]} if call else None
            body = {"type": "message", "role": "assistant", "content": [block or {"type": "text", "text": "Done."}]}
            body |= {
                "stop_reason": "tool_use" if call else "end_turn",
                "usage": {"input_tokens": 1, "output_tokens": 1},
            }
        else:
            message = {"role": "assistant", "content": None if call else "Done."}
            if call:
                function = {"name": call[0], "arguments": json.dumps(call[1])}
                message["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
            choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
            body = {"object": "chat.completion", "created": 1, "choices": [choice]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body | {"id": call_id, "model": "scripted"}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests = [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for vendor in "OPENAI", "ANTHROPIC":
            monkeypatch.setenv(f"{vendor}_BASE_URL", f"http://127.0.0.1:{server.server_port}")
            monkeypatch.setenv(f"{vendor}_API_KEY", "scripted")
        monkeypatch.setenv("LANGSMITH_TRACING", "false")
        yield server
        server.shutdown()


@pytest.fixture
def memory(home):
    (home / "shop").mkdir()
    with AgentMemory("helper", home / "shop") as agent_memory:
        yield agent_memory
