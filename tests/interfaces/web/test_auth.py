import json
import re
import signal
import socket
import subprocess
import sys

import httpx2
import pytest

import reverie
from reverie import InvalidInput, NotAllowed, NotFound, config
from reverie.interfaces.web import errors, tokens
from reverie.interfaces.web.sessions import Authenticator


def get_csrf_token(client):
    return re.search(r'name="csrf" value="([^"]+)"', client.get("/memories").text)[1]


def test_serve_prints_only_a_sign_in_link(vault):
    vault.remember("Deploys go out from main")
    command = [sys.executable, "-m", "reverie", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = httpx2.URL(json.loads(process.stdout.readline())["url"])
            with httpx2.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
                assert browser.get(url.join("/memories")).status_code == 401
                assert "token" not in str(browser.get(url).url)
                assert "Deploys go out from main" in browser.get(url.join("/memories")).text
        finally:
            process.send_signal(signal.SIGTERM)
        stdout, stderr = process.communicate(timeout=60)
    assert url.host == "127.0.0.1"
    assert stdout == ""
    assert url.params["token"] not in stderr
    assert "Traceback" not in stderr


def test_serve_on_port_in_use_names_the_option(server, cli):
    assert "--port" in cli("serve", "--port", httpx2.URL(server.url).port, error=InvalidInput)


def test_token_is_stored_hashed_and_revoked_immediately(make_client, cli):
    token = cli("token", "create", "ci", "--role", "reader", "--json")
    secret = token["token"]
    client = make_client()
    client.headers["Authorization"] = f"Bearer {secret}"
    assert client.post("/api/status").status_code == 200
    browser = make_client()
    browser.get("/", params={"token": secret})
    assert browser.get("/memories").status_code == 200

    token_paths = (config.get_home_directory() / "tokens").iterdir()
    stored_text = "".join(path.name + path.read_text("utf-8") for path in token_paths)
    assert token["id"] in stored_text
    assert secret not in stored_text
    assert [listed_token["name"] for listed_token in cli("token", "list", "--json")] == ["ci"]
    assert secret not in cli("token", "list")

    cli("token", "revoke", "ci")
    assert client.post("/api/status").status_code == 401
    assert browser.get("/memories").status_code == 401
    cli("token", "revoke", "ci", error=NotFound)


def test_token_commands_with_invalid_input_change_nothing(cli, vault, monkeypatch):
    for _ in range(2):
        cli("token", "create", "duplicate")
    assert "duplicate" in cli("token", "revoke", "duplicate", error=InvalidInput)
    assert "--scope" in cli("token", "create", "x", "--role", "reader", "--scope", "shop", error=InvalidInput)
    assert "name" in cli("token", "create", "a:b", error=InvalidInput)
    monkeypatch.setenv("CLAUDECODE", "1")
    cli("token", "create", "mine", "--role", "person", error=NotAllowed)
    cli("token", "revoke", tokens.list_tokens(vault)[0].id, error=NotAllowed)
    assert len(tokens.list_tokens(vault)) == 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs to delete a file that is open")
def test_token_is_rejected_by_new_vault_at_same_path(make_client, home):
    vault_path = home / "old.db"
    with reverie.open(vault_path) as old_vault:
        client = make_client("person", vault=old_vault)
    assert client.post("/api/status").status_code == 200
    for path in home.glob("old.db*"):
        path.unlink()
    assert client.post("/api/status").status_code == 401
    assert not vault_path.exists()
    with reverie.open(vault_path) as new_vault:
        assert client.post("/api/status").status_code == 401
        assert make_client("person", vault=new_vault).post("/api/status").status_code == 200


def test_link_authenticates_as_actor_that_started_the_server(vault):
    agent = reverie.Actor("agent", "codex", "shop")
    authenticator = Authenticator(vault.acting_as(agent))
    assert authenticator.authenticate_secret(authenticator.create_link_secret()).actor == agent
    single_use_secret = authenticator.create_link_secret(single_use=True)
    assert authenticator.authenticate_secret(single_use_secret) is None
    assert authenticator.sign_in(single_use_secret)
    assert not authenticator.sign_in(single_use_secret)
    authenticator.vaults.close()


def test_request_without_token_reaches_only_static_files(make_client, server):
    client = make_client()
    for method, path in ("GET", "/"), ("GET", "/openapi.json"), ("POST", "/api/status"), ("POST", "/mcp"):
        assert client.request(method, path).status_code == 401
        assert client.request(method, path, headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert client.get("/?token=wrong").status_code == 401
    assert client.get("/static/frame.css").status_code == 200


def test_session_cookie_authenticates_only_pages(make_client, server):
    client = make_client()
    cookie = client.get(server.create_link()).headers["set-cookie"].lower()
    assert "httponly" in cookie
    assert "samesite=strict" in cookie
    assert client.get("/").status_code == 200
    assert client.post("/api/status").status_code == 401


def test_sign_in_redirects_only_to_local_paths(make_client, server):
    query = httpx2.URL(server.create_link()).query.decode()
    assert make_client().get(f"{server.url}//elsewhere.test/?{query}").headers["location"] == "/elsewhere.test/"
    assert make_client().get(f"/memories?q=%E4%B8%AD&{query}").headers["location"] == "/memories?q=%E4%B8%AD"


def test_request_with_foreign_host_or_origin_is_rejected(make_client, server, vault):
    person = make_client("person")
    for headers, expected_status in [
        ({"Host": "elsewhere.test"}, 400),
        ({"Host": "localhost.elsewhere.test"}, 400),
        ({"Origin": "http://elsewhere.test"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ]:
        for path in "/api/remember", "/mcp", "/memories":
            assert person.post(path, json={"text": "Forged"}, headers=headers).status_code == expected_status
    assert vault.memories() == []
    assert person.post("/api/status", headers={"Origin": server.url}).status_code == 200


def test_form_requires_csrf_token_of_its_session(make_client, server, vault):
    browser, other_browser = make_client(), make_client()
    browser.get(server.create_link())
    other_browser.get(server.create_link())
    text = "Typed with care"
    for invalid_fields in {}, {"csrf": "中"}, {"csrf": get_csrf_token(other_browser)}:
        response = browser.post("/memories", data={"text": text, **invalid_fields})
        assert response.status_code == 403
        assert text in response.text
    assert vault.memories() == []
    assert browser.post("/memories", data={"text": text, "csrf": get_csrf_token(browser)}).status_code == 303
    external_redirect_form = {"csrf": get_csrf_token(browser), "back": "//elsewhere.test"}
    assert browser.post(f"/memories/{vault.memories()[0].id}/retire", data=external_redirect_form).status_code == 422


def test_every_response_has_security_headers(make_client):
    person = make_client("person")
    for response in make_client().get("/"), person.get("/"), person.post("/api/nothing"):
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert response.headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    ("path", "content_type", "max_bytes"),
    [
        ("/api/remember", "application/json", errors.MAX_BODY_BYTES),
        ("/mcp", "application/json", errors.MAX_BODY_BYTES),
        ("/api/import", "multipart/form-data; boundary=x", errors.MAX_UPLOAD_BYTES),
    ],
)
def test_oversized_content_length_returns_413_before_the_body(make_client, path, content_type, max_bytes):
    client = make_client("agent")
    request_head = (
        f"POST {path} HTTP/1.1\r\nHost: {client.base_url.netloc.decode()}\r\nContent-Length: {max_bytes + 1}\r\n"
        f"Authorization: {client.headers['authorization']}\r\nContent-Type: {content_type}\r\n\r\n"
    )
    with socket.create_connection((client.base_url.host, client.base_url.port), timeout=30) as connection:
        connection.sendall(request_head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_oversized_chunked_body_returns_413(make_client):
    chunks = (b" " * 65_536 for _ in range(errors.MAX_BODY_BYTES // 65_536 + 1))
    response = make_client("agent").post("/api/remember", content=chunks, headers={"Content-Type": "application/json"})
    assert response.status_code == 413
    assert "4 MiB" in response.json()["error"]
