"""Load the embedder and the cross-encoder on first use, and keep them for the lifetime of the process."""

import logging
import threading
import time
from pathlib import Path
from typing import NamedTuple

from reverie import config, inference
from reverie.errors import ModelUnavailable

RETRY_INTERVAL_SECONDS = 600  # a server that started offline loads the model later


class _LoadFailure(NamedTuple):
    retry_at: float  # on the monotonic clock
    message: str


_logger = logging.getLogger("reverie")
_load_lock = threading.Lock()
# Both are keyed by cache directory and model name.
_transformers: dict[tuple[Path, str], inference.encoders.Transformer] = {}
_failures: dict[tuple[Path, str], _LoadFailure] = {}
_logged_warnings: set[str] = set()


def load_embedder(settings: config.Settings) -> inference.encoders.Embedder:
    """Download the model if necessary. Raises ModelUnavailable."""
    return inference.encoders.Embedder(_load_transformer(settings.embedder))


def load_cross_encoder(settings: config.Settings) -> inference.encoders.CrossEncoder:
    """Download the model if necessary. Raises ModelUnavailable."""
    return inference.encoders.CrossEncoder(_load_transformer(settings.reranker))


def load_embedder_if_available(settings: config.Settings) -> inference.encoders.Embedder | None:
    """Return None, and log one warning, if the model is unavailable."""
    try:
        return load_embedder(settings)
    except ModelUnavailable as error:
        log_keyword_fallback(error)
        return None


def find_cached_embedder(settings: config.Settings) -> inference.encoders.Embedder | None:
    """Return None unless the model is already converted and usable. It never downloads, converts or logs."""
    if not inference.model_cache.get_converted_directory(settings.embedder).is_dir():
        return None
    try:
        return load_embedder(settings)
    except ModelUnavailable:
        return None


def find_loaded_embedder(settings: config.Settings) -> inference.encoders.Embedder | None:
    """Return None unless this process has already loaded the model. It never waits for a load in progress."""
    transformer = _transformers.get((config.get_cache_directory(), settings.embedder)) if _transformers else None
    return inference.encoders.Embedder(transformer) if transformer else None


def load_cross_encoder_if_available(settings: config.Settings) -> inference.encoders.CrossEncoder | None:
    """Return None, and log one warning, if the model is unavailable."""
    try:
        return load_cross_encoder(settings)
    except ModelUnavailable as error:
        _log_warning_once(f"Mode deep falls back to mode default. {error}")
        return None


def log_keyword_fallback(reason: object) -> None:
    _log_warning_once(f"Recall uses keywords only. {reason}")


def _log_warning_once(message: str) -> None:
    if message not in _logged_warnings:
        _logged_warnings.add(message)
        _logger.warning(message)


def _load_transformer(name: str) -> inference.encoders.Transformer:
    key = (config.get_cache_directory(), name)
    with _load_lock:
        if (failure := _failures.get(key)) and time.monotonic() < failure.retry_at:
            raise ModelUnavailable(failure.message)
        if key not in _transformers:
            try:
                _transformers[key] = inference.encoders.Transformer(inference.model_cache.prepare_model(name))
            except ModelUnavailable as error:
                _failures[key] = _LoadFailure(time.monotonic() + RETRY_INTERVAL_SECONDS, str(error))
                raise
        return _transformers[key]
