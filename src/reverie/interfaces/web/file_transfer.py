"""Uploads and downloads. The server chooses every path, inside a private temporary directory."""

import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import UploadFile
from starlette.background import BackgroundTask
from starlette.responses import FileResponse


@contextmanager
def receive_upload(upload: UploadFile) -> Iterator[Path]:
    """Save `upload` under its sanitized file name, which identifies some formats."""
    name = re.split(r"[/\\]", upload.filename or "")[-1]
    name = re.sub(r" ?\(\d{1,2}\)(?=\.\w+$)", "", name)  # a browser saves a second download as "NAME (1).md"
    name = re.sub(r"[^\w. -]", "_", name)[-60:].strip(". ") or "upload"
    with TemporaryDirectory(prefix="reverie-upload-") as directory:
        with (path := Path(directory, name)).open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        yield path


def make_zip_writer(name: str, write: Callable[[Path], object]) -> Callable[[Path], object]:
    """Wrap a `write` that creates a directory or several files, so that it creates one zip archive."""

    def write_archive(archive: Path) -> None:
        (directory := archive.with_name("content")).mkdir()
        write(directory / name)
        shutil.make_archive(str(archive.with_suffix("")), "zip", directory)

    return write_archive


def build_download_response(name: str, write: Callable[[Path], object]) -> FileResponse:
    directory = TemporaryDirectory(prefix="reverie-download-")
    try:
        write(path := Path(directory.name, name))
    except BaseException:
        directory.cleanup()
        raise
    cleanup = BackgroundTask(directory.cleanup)
    return FileResponse(path, filename=name, media_type="application/octet-stream", background=cleanup)
