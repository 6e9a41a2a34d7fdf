"""A person's machine on which the real clients talk to a scripted model."""

import json
import os
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

from reverie.interfaces.clients import get_client


class Workstation:
    """`reverie init` connects Claude Code and Codex. `connect_client` adds another client."""

    def __init__(self, home, model):
        self.home, self.model = home, model
        packages = Path(os.environ["REVERIE_CLIENTS"]) / "node_modules"
        [self.claude] = packages.glob("@anthropic-ai/claude-code-linux-*/claude")
        [self.codex] = packages.glob("@openai/codex-linux-*/vendor/*/bin/codex")
        [self.opencode] = packages.glob("opencode-linux-*[0-9]/bin/opencode")
        [self.opencode2] = packages.glob("@opencode/cli-linux-*[0-9]/bin/opencode")
        [self.copilot] = packages.glob("@github/copilot-linux-*/copilot")
        self.gemini, self.qwen, self.kimi = (packages / ".bin" / name for name in ("gemini", "qwen", "kimi"))
        (home / "bin").mkdir()
        for name in "sh", "bash", "git", "env", "node", "touch", "sleep":
            (home / "bin" / name).symlink_to(shutil.which(name))
        self.environment = {"HOME": str(home), "PATH": str(home / "bin")}
        self.environment |= {name: os.environ[name] for name in ("REVERIE_HOME", "REVERIE_CACHE")}
        self.environment |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted"}
        self.environment["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        for name in ".claude", ".codex", "shop", "blog":
            (home / name).mkdir()
        self.codex_settings = home / ".codex" / "config.toml"
        self.codex_settings.write_text(
            "mcp_optional_startup_grace_ms = 30000\n"  # else a busy machine's first turn goes without the tools
            f'model = "scripted"\nmodel_provider = "scripted"\n\n[model_providers.scripted]\nname = "scripted"\n'
            f'base_url = "{model.url}/v1"\nwire_api = "responses"\n',
            encoding="utf-8",
        )
        self.run_reverie("init", "--yes")

    def run_command(self, command, directory="shop"):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "encoding": "utf-8", "timeout": 180}
        process = subprocess.run(command, cwd=self.home / directory, env=self.environment, **options)
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    def run_reverie(self, *arguments):
        return json.loads(self.run_command([Path(sysconfig.get_path("scripts")) / "reverie", *arguments, "--json"]))

    def connect_client(self, client):
        """Point `client` at the scripted model, and connect it."""
        url, settings = self.model.url, {}
        if client == "gemini":
            self.environment |= {"GEMINI_API_KEY": "scripted", "GOOGLE_GEMINI_BASE_URL": url}
            security = {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}}
            settings = {"security": security, "privacy": {"usageStatisticsEnabled": False}}
        elif client == "qwen":
            self.environment |= {
                "OPENAI_API_KEY": "scripted",
                "OPENAI_BASE_URL": f"{url}/v1",
                "OPENAI_MODEL": "scripted",
            }
            settings = {"security": {"auth": {"selectedType": "openai"}}, "privacy": {"usageStatisticsEnabled": False}}
            settings["memory"] = {"enableManagedAutoMemory": False}
        elif client.startswith("opencode"):
            self.environment |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}
            self.environment["npm_config_offline"] = "true"  # it installs its plugin library at start-up
            provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1", "apiKey": "scripted"}}
            settings = {"provider": {"scripted": provider | {"models": {"scripted": {}}}}, "model": "scripted/scripted"}
        elif client == "kimi":
            self.environment |= {"KIMI_MODEL_NAME": "scripted", "KIMI_MODEL_API_KEY": "scripted"}
            self.environment |= {"KIMI_MODEL_BASE_URL": f"{url}/v1", "KIMI_MODEL_PROVIDER_TYPE": "openai"}
        elif client == "copilot":
            self.environment |= {"COPILOT_PROVIDER_BASE_URL": f"{url}/v1", "COPILOT_MODEL": "scripted"}
            self.environment["COPILOT_OFFLINE"] = "true"
        declaration = get_client(client.removesuffix("2"))
        if settings:
            declaration.config_directory.mkdir(parents=True)
            declaration.mcp_file.write_text(json.dumps(settings), encoding="utf-8")
        self.run_reverie("connect", declaration.name)

    def run_turn(self, client, prompt, *script, directory="shop", options=(), may_run_commands=False):
        """Return the last request that reached the model, as text."""
        self.model.script, self.model.requests, self.model.requires_tools = list(script), [], True
        arguments, permissions = {
            "claude": (["-p", prompt, "--allowedTools", "mcp__reverie"], ["Bash"]),
            "codex": (["exec", "--skip-git-repo-check", prompt], ["--sandbox", "danger-full-access"]),
            "gemini": (["-p", prompt, "--model", "gemini-2.5-pro"], ["--yolo"]),
            "qwen": (["-p", prompt], ["--yolo"]),
            "opencode": (["run", *prompt.split()], []),  # it quotes an argument that has spaces
            "opencode2": (["run", "--standalone", *prompt.split()], ["--auto"]),
            "kimi": (["-p", prompt], []),
            "copilot": (["-p", prompt], ["--allow-all-tools"]),
        }[client]
        self.run_command([getattr(self, client), *arguments, *permissions * may_run_commands, *options], directory)
        self.model.requires_tools = False
        assert self.model.script == []
        return json.dumps(self.model.requests[-1], ensure_ascii=False)

    def install_launcher(self, client):
        """A forked Codex ignores config.toml, so its launcher names the scripted model."""
        provider = f'model_providers.scripted={{name="scripted",base_url="{self.model.url}/v1",wire_api="responses"}}'
        options = ["-c", provider, "-c", "model_provider=scripted", "-c", "model=scripted"] * (client == "codex")
        launcher = self.home / "bin" / client
        launcher.write_text(f'#!/bin/sh\nexec {getattr(self, client)} "$@" {shlex.join(options)}\n', encoding="utf-8")
        launcher.chmod(0o755)

    def trust_codex_hooks(self):
        """Record what /hooks records when the person trusts them. Codex itself supplies the hashes."""
        requests = [
            {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "check", "version": "1"}}},
            {"method": "initialized"},
            {"id": 2, "method": "hooks/list", "params": {"cwds": [str(self.home / "shop")]}},
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        with subprocess.Popen([self.codex, "app-server"], env=self.environment, **pipes) as server:
            server.stdin.writelines(json.dumps(request) + "\n" for request in requests)
            server.stdin.flush()
            reply = next(message for message in map(json.loads, server.stdout) if message.get("id") == 2)
            server.terminate()
        hooks = reply["result"]["data"][0]["hooks"]
        assert len(hooks) == len(get_client("codex").events)
        with self.codex_settings.open("a", encoding="utf-8") as file:
            file.writelines(
                f'\n[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n' for hook in hooks
            )
