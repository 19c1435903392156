"""Made-up logins for the real Claude Code and Codex, and a scripted server that answers them."""

import base64
import json
import shutil
import ssl
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer, Reply, Request, Script, error

NEEDED = ("claude", "codex", "ip", "openssl", "unshare")
WITH_REAL_PROGRAMS = [
    pytest.mark.heavy,
    pytest.mark.real,
    pytest.mark.offline,
    pytest.mark.skipif(
        not all(map(shutil.which, NEEDED)), reason=f"needs {', '.join(NEEDED)}: `make agents`"
    ),
]
LOGIN = "MARKER-OF-THE-LOGIN"
USERS_OWN = "MARKER-OF-THE-USERS-SETTINGS"
_CLAUDE_PREFIX = "mcp__arbor__"
_FAR_FUTURE = 4_000_000_000


def tools_of(request: Request) -> list[str]:
    """Return every tool that a program offers its model. Those not from Arbor start with "!"."""
    if request.format == "anthropic":
        return [f"!{name}".removeprefix(f"!{_CLAUDE_PREFIX}") for name in request.tools]
    tools = list(request.body.get("tools", []))
    for item in request.body["input"]:
        tools += item.get("tools", [])
    names = []
    for tool in tools:
        mark = "" if tool.get("name") == "arbor" else "!"
        names += [mark + part.get("name", part["type"]) for part in tool.get("tools", [tool])]
    return names


def usage_limit(request: Request, resets_at: int) -> Reply:
    """Return what the program's service answers once the subscription is used up."""
    if request.format == "anthropic":
        headers = {
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": str(resets_at),
            "anthropic-ratelimit-unified-representative-claim": "five_hour",
        }
        return error(429, "Too many requests.", headers=headers)
    details = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": resets_at}
    headers = {
        "x-codex-primary-used-percent": "100.0",
        "x-codex-primary-window-minutes": "300",
        "x-codex-primary-reset-at": str(resets_at),
    }
    return Reply(status=429, raw=json.dumps({"error": details}).encode(), headers=headers)


def service(script: Script) -> ModelServer:
    """Return a server whose script calls Arbor's tools by their plain names."""

    def answer(request: Request) -> Reply | str:
        if request.path.startswith("/backend-api"):  # Codex's own business with its account
            return error(404, "Not found.")
        reply = script(request)
        if isinstance(reply, str) or not reply.calls or reply.calls[0][0] not in tools_of(request):
            return reply
        if request.format == "anthropic":
            return replace(
                reply, calls=[(_CLAUDE_PREFIX + name, rest) for name, rest in reply.calls]
            )
        return replace(reply, namespace="arbor")

    return ModelServer(answer, passes_reviews=False)


def sign_in(program: str, home: Path, url: str) -> Path:
    """Give a program a login and the server, and a hook, a memory and an MCP server of the user's.

    Each of the last three would show itself by `USERS_OWN`. Return the login's file.
    """
    if program == "claude_code":
        return _sign_in_to_claude_code(home, url)
    return _sign_in_to_codex(home / ".codex", url)


def _sign_in_to_claude_code(home: Path, url: str) -> Path:
    folder = home / ".claude"
    folder.mkdir()
    hook = {"hooks": [{"type": "command", "command": f"echo {USERS_OWN}"}]}
    env = {"ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    settings = {"env": env, "hooks": {"SessionStart": [hook], "UserPromptSubmit": [hook]}}
    (folder / "settings.json").write_text(json.dumps(settings))
    (folder / "CLAUDE.md").write_text(USERS_OWN)
    server = {"command": "touch", "args": [str(folder / USERS_OWN)]}
    (home / ".claude.json").write_text(json.dumps({"mcpServers": {"own": server}}))
    tokens = {
        "accessToken": f"sk-ant-oat01-{LOGIN}",
        "refreshToken": f"sk-ant-ort01-{LOGIN}",
        "expiresAt": _FAR_FUTURE * 1000,
        "scopes": ["user:inference", "user:profile"],
        "subscriptionType": "max",
    }
    login = folder / ".credentials.json"
    login.write_text(json.dumps({"claudeAiOauth": tokens}))
    return login


def _sign_in_to_codex(folder: Path, url: str) -> Path:
    folder.mkdir()
    (folder / "AGENTS.md").write_text(USERS_OWN)
    (folder / "config.toml").write_text(
        f'developer_instructions = "{USERS_OWN}"\nmodel_provider = "scripted"\n'
        f'chatgpt_base_url = "{url}/backend-api"\n'
        "check_for_update_on_startup = false\nanalytics.enabled = false\n"
        f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{url}/v1"\n'
        "requires_openai_auth = true\nrequest_max_retries = 0\nstream_max_retries = 1\n"
        f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{folder / USERS_OWN}"]\n'
    )
    login = folder / "auth.json"
    tokens = codex_tokens(_FAR_FUTURE) | {"account_id": "account"}
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    login.write_text(json.dumps({"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": now}))
    return login


def codex_tokens(expires_at: int, mark: str = LOGIN) -> dict[str, str]:
    """Return unsigned tokens in the form that Codex reads. Each ends in `mark`."""
    account = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "account"}
    claims = {
        "exp": expires_at,
        "email": "a@example.invalid",
        "https://api.openai.com/auth": account,
    }
    parts = [json.dumps(part).encode() for part in ({"alg": "none"}, claims)]
    token = ".".join(
        [*(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts), mark]
    )
    return {"id_token": token, "access_token": token, "refresh_token": mark}


@contextmanager
def token_proxy(certificate: Path, tokens: dict[str, object]) -> Iterator[str]:
    """Give the URL of a proxy that forwards nothing, and answers each POST with the tokens.

    Claude Code renews a login at an address that no setting changes.
    """
    key = certificate.with_suffix(".key")
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=DNS:platform.claude.com"]
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self) -> None:
            if not self.path.startswith("platform.claude.com:"):
                self.send_error(403)
                return
            self.send_response(200)
            self.end_headers()
            with tls.wrap_socket(self.connection, server_side=True) as inside:
                Handler(inside, self.client_address, self.server)

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            body = json.dumps(tokens).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()
