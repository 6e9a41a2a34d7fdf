import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from reverie.interfaces.clients import AGENT_MARKER_VARIABLES

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

SAMPLES_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"
CLIENT_VARIABLE_PREFIXES = (
    *("CLAUDE", "CODEX", "CURSOR", "GEMINI", "QWEN", "KIMI", "COPILOT", "OPENCODE", "OPENCLAW", "HERMES"),
    *("ANTHROPIC", "OPENAI", "XDG_"),
)

# Models outlive each test's temporary home.
os.environ.setdefault("REVERIE_CACHE", str(Path(sys.prefix) / "models"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty HOME for every test, with no trace of an agent client in the environment."""
    home_directory = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name in AGENT_MARKER_VARIABLES or name.startswith(CLIENT_VARIABLE_PREFIXES):
            monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(home_directory))
    monkeypatch.setenv("REVERIE_HOME", str(home_directory / "reverie"))
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.chdir(home_directory)
    return home_directory


@pytest.fixture
def vault(home):
    import reverie

    with reverie.open() as default_vault:
        yield default_vault


@pytest.fixture(scope="session")
def shared():
    """The directory of outside samples, which are not part of the project."""
    return SAMPLES_DIRECTORY


def pytest_collection_modifyitems(config, items):
    """Deselect the tests that read the outside samples where those are absent."""
    if not SAMPLES_DIRECTORY.is_dir():
        config.hook.pytest_deselected(items=[item for item in items if "shared" in item.fixturenames])
        items[:] = [item for item in items if "shared" not in item.fixturenames]


@pytest.fixture
def cli(capsys):
    """Run a command in this process and return its output, parsed under --json.

    `code` is the expected exit code, and `error` the expected exception type of a failure.
    """
    from reverie.interfaces.cli import main

    def run_command(*args, code=0, error=None):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        assert (exit_info.value.code or 0) == (1 if error else code), out + err
        assert error is None or isinstance(exit_info.value.__context__, error)
        return json.loads(out) if "--json" in args else out + err

    return run_command


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("REVERIE_FORBID_SKIPS"):
        report.outcome, report.longrepr = "failed", f"Skips are forbidden in this run: {report.longrepr}"
    return report
