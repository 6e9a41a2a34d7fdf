"""Find a model's files, in a local directory or on the Hugging Face hub, and cache their converted form."""

import hashlib
import shutil
from pathlib import Path

from reverie import config, inference
from reverie.errors import ModelUnavailable

CONVERTED_FORMAT_VERSION = 1
REQUIRED_FILES = ("config.json", "tokenizer.json", "model.safetensors")
POOLING_FILE = "1_Pooling/config.json"


def get_converted_directory(name: str) -> Path:
    """Return the converted model's directory, which may not exist. It changes when a local model's files change."""
    paths = [Path(name).expanduser() / file for file in REQUIRED_FILES]
    file_stats = [(path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.is_file()]
    key = hashlib.sha256(repr((CONVERTED_FORMAT_VERSION, name, file_stats)).encode()).hexdigest()[:12]
    return config.get_cache_directory() / "converted" / f"{Path(name).name[:60]}-{key}"


def prepare_model(name: str) -> Path:
    """Return the converted model's directory. Concurrent processes download and convert a model only once."""
    directory = get_converted_directory(name)
    if not directory.is_dir():
        try:
            if (local_directory := Path(name).expanduser()).is_absolute() or local_directory.is_dir():
                _require_model_files(name, local_directory)  # before a lock file is created
            _fetch_and_convert(name, directory)
        except OSError as error:
            raise ModelUnavailable(f"Can't prepare the model {name} in {directory.parent}: {error}.") from error
    return directory


def _require_model_files(name: str, directory: Path) -> None:
    if missing_files := [file for file in REQUIRED_FILES if not (directory / file).is_file()]:
        raise ModelUnavailable(f"The model {name} has no {missing_files[0]}; choose another with `reverie config`.")


def _fetch_and_convert(name: str, output_directory: Path) -> None:
    from filelock import FileLock

    output_directory.parent.mkdir(parents=True, exist_ok=True)
    download_directory, staging_directory, lock_path = (
        output_directory.with_name(output_directory.name + suffix) for suffix in (".download", ".unfinished", ".lock")
    )
    with FileLock(lock_path):
        if output_directory.is_dir():
            return
        source_directory = Path(name).expanduser()
        if not source_directory.is_dir():
            source_directory = inference.download.fetch_model_files(
                name, REQUIRED_FILES, (POOLING_FILE,), download_directory
            )
            _require_model_files(name, source_directory)

        staging_directory.mkdir(exist_ok=True)
        convert_model = inference.onnx_export.convert_model  # a failed import must not delete the download
        try:
            convert_model(name, source_directory, source_directory / POOLING_FILE, staging_directory)
        finally:
            # Unneeded after a conversion, and possibly corrupt after a failed one.
            shutil.rmtree(download_directory, ignore_errors=True)
        staging_directory.rename(output_directory)
