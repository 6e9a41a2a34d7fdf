"""Model downloads, from a mirror and a SOCKS proxy on loopback."""

import json
import os
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from reverie import Settings
from reverie.inference.download import PINNED_REVISIONS

INDEX_SCRIPT = """import json, sys, reverie
vault = reverie.open(settings=reverie.Settings(embedder=sys.argv[1]))
vault.remember("kiln glaze")
result = vault.index()
print(json.dumps([result.embedded, result.problem]))"""


@contextmanager
def run_server(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.fixture
def mirror(make_tiny_model):
    model_directory = make_tiny_model()
    state = SimpleNamespace(requests=[], delay_seconds=0, status=None, max_body_bytes=None, body=None)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append((self.path, self.headers))
            time.sleep(state.delay_seconds)
            state.delay_seconds = 0
            path = model_directory / self.path.split("/", 5)[5]
            if state.status or not path.is_file():
                return self.send_error(state.status or 404)
            offset = int(self.headers.get("Range", "bytes=0-")[6:-1])
            body = state.body or path.read_bytes()[offset:]
            self.send_response(206 if offset else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: state.max_body_bytes])

    with run_server(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as state.port:
        yield state


@pytest.fixture
def run_index(mirror, home):
    def run(model="maker/tiny", **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("HF_") and "PROXY" not in k.upper()}
        defaults = {"REVERIE_CACHE": str(home / "cache"), "HF_ENDPOINT": f"http://127.0.0.1:{mirror.port}"}
        command = [sys.executable, "-c", INDEX_SCRIPT, model]
        process = subprocess.run(command, env=inherited | defaults | variables, capture_output=True, check=True)
        return tuple(json.loads(process.stdout))

    return run


def test_download_with_huge_hub_timeouts_succeeds(run_index):
    assert run_index(HF_HUB_ETAG_TIMEOUT="1500000000", HF_HUB_DOWNLOAD_TIMEOUT="1500000000") == (1, None)


def test_download_from_slow_mirror_succeeds(run_index, mirror):
    mirror.delay_seconds = 3.5
    assert run_index(HF_HUB_DOWNLOAD_TIMEOUT="1") == (1, None)


def test_download_after_dropped_connections_resumes(run_index, mirror):
    mirror.max_body_bytes = 1_000
    assert run_index() == (1, None)
    assert "bytes=1000-" in [headers["Range"] for _, headers in mirror.requests]


@pytest.mark.parametrize("model", ["maker/tiny", Settings().embedder])
def test_download_sends_no_token_to_mirror(run_index, mirror, model):
    assert run_index(model, HF_TOKEN="hf_private") == (1, None)
    assert {headers["Authorization"] for _, headers in mirror.requests} == {None}


@pytest.mark.parametrize("model", [Settings().embedder, Settings().reranker])
def test_download_of_default_model_requests_pinned_revision(run_index, mirror, model):
    run_index(model)
    assert {path.split("/")[4] for path, _ in mirror.requests} == {PINNED_REVISIONS[model]}


def test_download_after_corrupt_response_starts_again(run_index, mirror):
    mirror.body = b"<html>Log in to use this network</html>"
    assert run_index()[0] == 0
    mirror.body = None
    assert run_index() == (1, None)


@pytest.mark.parametrize("status", [403, 404, 503])
def test_download_failure_names_http_status(run_index, mirror, status):
    mirror.status = status
    assert f"HTTP {status}" in run_index()[1]


def test_download_failure_names_proxy_without_credentials(run_index):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed_socket.getsockname()[1]}"
        _, problem = run_index(ALL_PROXY=f"socks5://name:hunter2@{address}")
    assert address in problem
    assert "hunter2" not in problem


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_download_through_socks_proxy_succeeds(run_index, mirror, scheme):
    requested_ports = []

    def copy_stream(source, destination):
        with suppress(OSError):
            while chunk := source.recv(65_536):
                destination.sendall(chunk)

    class SocksHandler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(256)
            self.request.sendall(b"\x05\x00")
            requested_ports.append(int.from_bytes(self.request.recv(256)[-2:]))
            with socket.create_connection(("127.0.0.1", mirror.port)) as upstream:
                self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
                threading.Thread(target=copy_stream, args=[self.request, upstream], daemon=True).start()
                copy_stream(upstream, self.request)

    with run_server(socketserver.ThreadingTCPServer(("127.0.0.1", 0), SocksHandler)) as port:
        assert run_index(ALL_PROXY=f"{scheme}://127.0.0.1:{port}") == (1, None)
    assert set(requested_ports) == {mirror.port}
