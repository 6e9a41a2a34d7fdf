"""The settings with their validation, and the directories of data and models."""

import os
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from pathlib import Path
from typing import Any, get_origin

from reverie.errors import InvalidInput
from reverie.filesystem import get_home_directory as get_home_directory
from reverie.filesystem import get_vault_directory, write_atomically

CHOICES = {"autonomy": ("low", "medium", "high"), "level": (1, 2, 3, 4)}
CLIENT_LEARNERS = ("claude", "codex")  # the programs of the clients that Reverie can run
BUILT_IN_LEARNERS = ("local", "agent", *CLIENT_LEARNERS)
MAX_VAULT_NAME_CHARS = 64


@dataclass(frozen=True)
class Settings:
    autonomy: str = "medium"
    level: int = 3
    timezone: str = ""  # an IANA name; empty for the machine's
    embedder: str = "ibm-granite/granite-embedding-107m-multilingual"
    reranker: str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    start_budget: int = 2400
    prompt_budget: int = 500
    capture: bool = True
    pauses: list[str] = field(default_factory=list)  # "START/END" in ISO 8601; END is empty while capture is paused
    exclude: list[str] = field(default_factory=list)  # directories that are never captured
    grants: list[str] = field(default_factory=list)  # "AGENT:SCOPE", or "AGENT:*" for every project
    study_new_per_day: int = 20
    learner: str = "local"
    dream_grants: list[str] = field(default_factory=list)  # "LEARNER:CLIENT"
    dream_tokens_per_run: int = 30_000
    dream_tokens_per_day: int = 100_000
    dream_writes_per_run: int = 30
    dream_every_hours: int = 24
    dream_after_sessions: int = 5
    dream_after_corrections: int = 3

    def __post_init__(self) -> None:
        for setting in fields(self):
            _validate_setting(setting.name, getattr(self, setting.name), setting.type)
        validate_learner_name(self.learner)
        for grant in self.grants:
            if ":" not in grant or grant.startswith(":"):
                raise InvalidInput(f"Each of grants must be AGENT:SCOPE, such as claude-code:personal, not {grant!r}.")
        for grant in self.dream_grants:
            if len(parts := grant.split(":")) != 2 or not all(parts):
                raise InvalidInput(f"Each of dream_grants must be LEARNER:CLIENT, such as claude:codex, not {grant!r}.")
        for pause in self.pauses:
            parse_pause(pause)
        for directory in self.exclude:
            # A hook would resolve a relative path against its own working directory.
            if not Path(directory).expanduser().anchor:
                raise InvalidInput(f"Each of exclude must be an absolute path, not {directory!r}.")

    @property
    def effective_pauses(self) -> list[str]:
        """`pauses` without the unfinished one that remains when `capture = true` is set by editing the file."""
        return [pause for pause in self.pauses if not (self.capture and pause.endswith("/"))]

    @property
    def zone(self) -> tzinfo:
        """The person's time zone."""
        from zoneinfo import ZoneInfo

        if not self.timezone:
            from tzlocal import get_localzone

            return get_localzone()
        try:
            return ZoneInfo(self.timezone)
        except KeyError, ValueError, OSError:
            raise InvalidInput(f"timezone must be an IANA name such as Asia/Shanghai, not {self.timezone!r}.") from None


def _validate_setting(name: str, value: Any, annotation: Any) -> None:
    expected_type = get_origin(annotation) or annotation
    if type(value) is not expected_type or (expected_type is list and not all(type(item) is str for item in value)):
        type_name = annotation if expected_type is list else expected_type.__name__
        raise InvalidInput(f"The setting {name} must have the type {type_name}, not {value!r}.")
    if value not in CHOICES.get(name, (value,)):
        raise InvalidInput(f"The setting {name} must be one of {', '.join(map(str, CHOICES[name]))}, not {value!r}.")
    if expected_type is int and value < 0:
        raise InvalidInput(f"The setting {name} must not be negative, but is {value}.")


def parse_pause(pause: str) -> tuple[datetime, datetime]:
    """Return the start and the exclusive end of `pause`. A time without an offset is local."""
    try:
        start, end = pause.split("/")
        end_time = datetime.fromisoformat(end).astimezone(UTC) if end else datetime.max.replace(tzinfo=UTC)
        return datetime.fromisoformat(start).astimezone(UTC), end_time
    except ValueError, OverflowError:
        raise InvalidInput(f"Each of pauses must be START/END with ISO 8601 times, not {pause[:80]!r}.") from None


def _update_pauses(settings: Settings, *, capture: bool) -> list[str]:
    """Return the pauses of `settings` with the current one ended if `capture`, and otherwise with one started."""
    now, pauses = datetime.now(UTC).isoformat(), settings.effective_pauses
    if capture:
        return [pause + now if pause.endswith("/") else pause for pause in pauses]
    return pauses if any(pause.endswith("/") for pause in pauses) else [*pauses, f"{now}/"]


def validate_learner_name(name: str) -> None:
    if name not in BUILT_IN_LEARNERS and ":" not in name:
        raise InvalidInput(f"learner must be one of {', '.join(BUILT_IN_LEARNERS)} or PROVIDER:MODEL, not {name!r}.")


def get_cache_directory() -> Path:
    """Return the directory of downloaded models."""
    if directory := os.environ.get("REVERIE_CACHE"):
        return Path(directory)
    from platformdirs import user_cache_path

    return user_cache_path("reverie", appauthor=False)


def get_vault_path(name: str = "default") -> Path:
    """Return the path of the vault `name`. Names are lower-case, since some file systems ignore case."""
    is_portable = name.isascii() and name.replace("-", "").replace("_", "").isalnum() and name == name.lower()
    is_windows_device = name in ("con", "prn", "aux", "nul") or (name[:3] in ("com", "lpt") and name[3:].isdigit())
    if not is_portable or is_windows_device or len(name) > MAX_VAULT_NAME_CHARS:
        raise InvalidInput(
            f"A vault name must be up to {MAX_VAULT_NAME_CHARS} lower-case letters, digits, - and _, "
            f"and no Windows device name, not {name[:80]!r}."
        )
    return get_vault_directory() / f"{name}.db"


def get_settings_path() -> Path:
    return get_home_directory() / "config.toml"


def load_settings(path: Path | None = None) -> Settings:
    path = path or get_settings_path()
    try:
        return _parse_settings(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return _parse_settings("")
    except (ValueError, OSError) as error:
        raise InvalidInput(f"Fix {path}: {error}") from None


@lru_cache(maxsize=1)
def _parse_settings(text: str) -> Settings:
    if not text:
        return Settings()
    import tomllib

    return _build_settings(tomllib.loads(text))


def save_settings(**changes: Any) -> Settings:
    """Validate `changes` and write them to config.toml, keeping its comments."""
    import tomlkit

    old_settings = load_settings()
    if "capture" in changes:
        changes.setdefault("pauses", _update_pauses(old_settings, capture=changes["capture"]))
    path = get_settings_path()
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else "")
    settings = _build_settings(document.unwrap() | changes)
    if "timezone" in changes:
        settings.zone  # noqa: B018 - raises for an unknown name
    document.update(changes)
    write_atomically(path, tomlkit.dumps(document))
    return settings


def _build_settings(values: dict[str, Any]) -> Settings:
    if unknown_names := values.keys() - {setting.name for setting in fields(Settings)}:
        raise InvalidInput(f"There is no setting {min(unknown_names)!r}; `reverie config` lists them.")
    return Settings(**values)
