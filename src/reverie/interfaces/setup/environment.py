"""The variables that an MCP server or a timer needs, and would not inherit from the person's shell."""

import os
from collections.abc import Callable
from pathlib import Path

from reverie import config

DIRECTORY_VARIABLES: dict[str, Callable[[], Path]] = {
    "REVERIE_HOME": config.get_home_directory,
    "REVERIE_CACHE": lambda: config.get_cache_directory().absolute(),
}
_PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY")
_NETWORK_VARIABLES = ("HF_ENDPOINT", "SSL_CERT_FILE", *_PROXY_VARIABLES, *map(str.lower, _PROXY_VARIABLES))


def get_forwarded_variables() -> dict[str, str]:
    """Return those that are set, with absolute paths."""
    variables = {name: str(get_path()) for name, get_path in DIRECTORY_VARIABLES.items() if os.environ.get(name)}
    return variables | {name: value for name, value in os.environ.items() if name in _NETWORK_VARIABLES and value}
