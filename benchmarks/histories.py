"""Load the developers' real transcripts and their model-written labels from the samples directory."""

import json
import tarfile
from pathlib import Path
from typing import Any

from benchmarks.common import SAMPLES_DIRECTORY

HISTORIES_DIRECTORY = SAMPLES_DIRECTORY / "histories"


def list_projects() -> list[str]:
    return sorted(path.name.removesuffix(".tar.xz") for path in HISTORIES_DIRECTORY.glob("*.tar.xz"))


def extract_history(project: str, output_directory: Path) -> Path:
    """Unpack the transcripts of `project` and return their directory."""
    with tarfile.open(HISTORIES_DIRECTORY / f"{project}.tar.xz") as archive:
        archive.extractall(output_directory)
    return output_directory / project


def list_labels(row_type: str, project: str | None = None) -> list[dict[str, Any]]:
    """Return the labels of `row_type` ("memory", "unsure" or "question"). They name a message by its `ref`."""
    labels = map(json.loads, (HISTORIES_DIRECTORY / "labels.jsonl").read_text(encoding="utf-8").splitlines())
    return [label for label in labels if label["row"] == row_type and project in (None, label["project"])]
