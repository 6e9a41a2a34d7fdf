"""An agent actor and a scripted model server for the dream tests."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from reverie import Actor

AGENT = Actor("agent", "codex", "shop")


def parse_prompt_evidence(prompt):
    """Return the numbered lines of a first-pass brief."""
    return [{"id": id, "text": text} for id, text in re.findall(r"(?m)^(\d+) (.*)$", prompt)]


@contextmanager
def serve_scripted_model(respond, *, accepts_schema=True):
    """An OpenAI-compatible server on loopback. `respond(prompt)` returns the response text, or an HTTP status."""
    prompts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            prompts.append(prompt := request["messages"][-1]["content"])
            reply = respond(prompt) if accepts_schema or "response_format" not in request else 400
            status, body = reply, {"error": {"message": "scripted"}}
            if isinstance(reply, str):
                choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": reply}}
                prompt_tokens, completion_tokens = len(prompt) // 4, len(reply) // 4
                usage = {
                    "prompt_tokens": prompt_tokens,
                    "completion_tokens": completion_tokens,
                    "total_tokens": prompt_tokens + completion_tokens,
                }
                body = {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
                status, body = 200, body | {"choices": [choice], "usage": usage}
            content = json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", prompts
        finally:
            server.shutdown()


def respond_with_first_turn(prompt):
    first_evidence = parse_prompt_evidence(prompt)[0]
    anchors = [{"id": first_evidence["id"], "quote": first_evidence["text"]}]
    return json.dumps({"proposals": [{"anchors": anchors, "text": first_evidence["text"], "confidence": 0.9}]})
