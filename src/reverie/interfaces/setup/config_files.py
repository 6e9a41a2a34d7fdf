"""Reading a client's configuration files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reverie.errors import InvalidInput
from reverie.interfaces.clients import Client
from reverie.interfaces.setup.config_editor import Document, JsonDocument, TomlDocument
from reverie.interfaces.setup.yaml_editor import YamlDocument


def read_text(path: Path) -> str:
    """Return the text of `path`; empty if it is missing."""
    try:
        return path.read_bytes().decode("utf-8-sig") if path.exists() else ""
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"Cannot read {path} as UTF-8 text, so nothing was changed: {error}") from None


@contextmanager
def open_document(path: Path, client: Client, text: str | None = None) -> Iterator[Document]:
    """Parse `text`, by default that of `path`. A ValueError from parsing or from the block becomes InvalidInput."""
    text = read_text(path) if text is None else text
    try:
        if path.suffix in (".toml", ".yaml"):
            yield (TomlDocument if path.suffix == ".toml" else YamlDocument)(text)
        else:
            yield JsonDocument(text, allows_trailing_commas=client.allows_trailing_commas)
    except ValueError as error:
        raise InvalidInput(f"Cannot use {path}: {error}. Nothing was changed; fix the file and retry.") from None
