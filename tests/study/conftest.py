from datetime import UTC, datetime
from pathlib import Path

import pytest

from reverie.study.library import Study


@pytest.fixture
def study(home):
    return Study(home / "sidecar" / "study.db")


@pytest.fixture
def now():
    return datetime(2026, 3, 2, 9, tzinfo=UTC)


@pytest.fixture
def samples_directory():
    return Path(__file__).parent / "samples"


@pytest.fixture
def import_content(study, home):
    """Save text or bytes as a file, and import it."""

    def write_and_import(content, name="deck.csv", **options):
        (home / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return study.import_file(home / name, **options)

    return write_and_import
