"""Check Reverie against the real clients: `python -m tests.clients [pytest options]`.

Installs the newest of each from npm into a temporary directory, then runs check_clients.py with an empty environment in
a network namespace that has only loopback. Needs Linux, npm, `unshare` and `ip`, and no account or key.
REVERIE_CLIENTS names an npm prefix that has them already.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PACKAGES = [
    *("@anthropic-ai/claude-code", "@openai/codex", "@google/gemini-cli", "@qwen-code/qwen-code"),
    *("opencode-ai", "@opencode/cli", "@moonshot-ai/kimi-code", "@github/copilot"),
]


def main() -> int:
    tools = {name: shutil.which(name) for name in ("node", "npm", "unshare", "ip")}
    if missing := [name for name, path in tools.items() if not path]:
        sys.exit(f"This check needs {', '.join(missing)} on the PATH.")
    with tempfile.TemporaryDirectory(prefix="reverie-clients-") as directory:
        if not (prefix := os.environ.get("REVERIE_CLIENTS")):
            prefix = directory
            subprocess.run([tools["npm"], "install", "--prefix", prefix, "--ignore-scripts", *PACKAGES], check=True)
            subprocess.run([tools["npm"], "list", "--prefix", prefix], check=True)
        unshare_command = [tools["unshare"], "--net", *(["--map-root-user"] if os.geteuid() else [])]
        with_loopback = ["/bin/sh", "-c", '"$0" link set lo up && exec "$@"', tools["ip"]]
        pytest_command = [sys.executable, "-m", "pytest", Path(__file__).with_name("check_clients.py"), *sys.argv[1:]]
        search_path = os.pathsep.join([str(Path(tools["node"]).parent), os.defpath])
        environment = {"HOME": directory, "PATH": search_path, "REVERIE_CLIENTS": prefix}
        environment |= {name: os.environ[name] for name in ["REVERIE_CACHE"] if name in os.environ}
        return subprocess.run([*unshare_command, *with_loopback, *pytest_command], env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
