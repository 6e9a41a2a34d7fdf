"""A model server on loopback with a subset of four streaming APIs: Messages, Responses, Chat Completions and Gemini."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4


@dataclass
class Call:
    """A scripted tool call: by default, of one of Reverie's MCP tools."""

    tool: str
    arguments: dict
    namespace: str | None = "mcp__reverie"


class ScriptedModel(ThreadingHTTPServer):
    """Returns the replies in `script`, in order, and records each request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script: list[Call | str] = []
        self.requests: list[dict] = []
        self.find_reply = lambda request: "Done."  # after the script
        self.requires_tools = (
            False  # if set, auxiliary requests, such as for a title, are neither scripted nor recorded
        )
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def get_reply(self, request):
        if self.requires_tools and not request.get("tools"):
            return "Title"
        self.requests.append(request)
        return self.script.pop(0) if self.script else self.find_reply(request)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        build_events = next((build for suffix, build in _EVENT_BUILDERS.items() if path.endswith(suffix)), None)
        if build_events is None:
            return self.send_error(404)
        events = build_events(self.server.get_reply(request), request.get("model"))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event_type, body in events:
            if event_type:
                self.wfile.write(f"event: {event_type}\n".encode())
            data = body if isinstance(body, str) else json.dumps({"type": event_type, **body} if event_type else body)
            self.wfile.write(f"data: {data}\n\n".encode())

    def log_message(self, *_):
        pass


def _build_messages_events(reply, model):
    usage = {"input_tokens": 10, "output_tokens": 10}
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": model, "content": []}
    if isinstance(reply, Call):
        name = f"{reply.namespace}__{reply.tool}" if reply.namespace else reply.tool
        block = {"type": "tool_use", "id": f"toolu_{uuid4().hex}", "name": name, "input": {}}
        delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}, "tool_use"
    else:
        block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}, "end_turn"
    yield "message_start", {"message": message | {"usage": usage}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": usage}
    yield "message_stop", {}


def _build_responses_events(reply, model):
    response = {"id": f"resp_{uuid4().hex}", "model": model}
    if isinstance(reply, Call):
        item = {"type": "function_call", "call_id": uuid4().hex, "namespace": reply.namespace, "name": reply.tool}
        item["arguments"] = json.dumps(reply.arguments)
    else:
        content = [{"type": "output_text", "text": reply}]
        item = {"type": "message", "id": f"msg_{uuid4().hex}", "role": "assistant", "content": content}
    yield "response.created", {"response": response}
    yield "response.output_item.done", {"output_index": 0, "item": item}
    usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
    yield "response.completed", {"response": response | {"usage": usage}}


def _build_chat_events(reply, model):
    chunk = {"id": f"chatcmpl-{uuid4().hex}", "object": "chat.completion.chunk", "created": 1, "model": model}
    delta, reason = {"role": "assistant", "content": reply}, "stop"
    if isinstance(reply, Call):
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": f"call_{uuid4().hex}", "type": "function", "function": function}
        delta, reason = {"role": "assistant", "tool_calls": [call]}, "tool_calls"
    usage = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}
    yield None, chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield None, chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}
    yield None, "[DONE]"


def _build_gemini_events(reply, model):
    part = (
        {"functionCall": {"name": reply.tool, "args": reply.arguments}} if isinstance(reply, Call) else {"text": reply}
    )
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 10, "totalTokenCount": 20}
    candidate = {"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    yield None, {"candidates": [candidate], "usageMetadata": usage}


_EVENT_BUILDERS = {
    "/v1/messages": _build_messages_events,
    "/v1/responses": _build_responses_events,
    "/chat/completions": _build_chat_events,
    ":streamGenerateContent": _build_gemini_events,
}
