"""The servers' background threads: loading the embedder, and running maintenance tasks while no request is active."""

import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from reverie import ReverieError, Settings, Vault, config, maintenance
from reverie.inference import loader
from reverie.types import Mode

IDLE_SECONDS = 2.0  # without a request, before maintenance starts
PRELOAD_DELAY_SECONDS = 0.2  # loading the embedder at once would compete with the MCP handshake for the GIL
_WARM_UP_CALL_COUNT = 10  # the tokenizer defers almost a second of work until it has been called several times

_logger = logging.getLogger("reverie")
_numpy_import_lock = threading.Lock()


def _import_numpy() -> None:
    """Deferred until after the MCP handshake. Its first import fails if two threads attempt it concurrently."""
    with _numpy_import_lock:
        import numpy  # noqa: F401


class EmbedderLoader:
    """Loads the embedder in the background. Until it is loaded, recall uses keyword search only."""

    def __init__(self) -> None:
        self._loaded_models: set[str] = set()
        self._lock = threading.Lock()

    def select_recall_mode(self, settings: Settings) -> Mode:
        """Return "default" if the embedder is loaded; otherwise start loading it and return "fast"."""
        if settings.embedder in self._loaded_models:
            return "default"
        if not self._lock.locked():
            threading.Thread(target=self.load_embedder, args=[settings], daemon=True).start()
        return "fast"

    def load_embedder(self, settings: Settings) -> bool:
        """Load the embedder on this thread, and return whether it is available."""
        with self._lock:
            _import_numpy()
            if settings.embedder not in self._loaded_models and (
                embedder := loader.load_embedder_if_available(settings)
            ):
                for _ in range(_WARM_UP_CALL_COUNT):
                    embedder.embed(["warm"])
                self._loaded_models.add(settings.embedder)
        return settings.embedder in self._loaded_models


class _Interrupted(Exception):
    """A request arrived, or the server is stopping."""


class MaintenanceWorker:
    """Runs `tasks` on each vault after `IDLE_SECONDS` without a request. A request interrupts the pass.

    The next pass follows the next request, or `interval_seconds` if that is given and elapses first.
    """

    def __init__(
        self,
        list_vaults: Callable[[], Iterable[Vault]],
        tasks: Sequence[maintenance.Task],
        interval_seconds: float | None = None,
    ) -> None:
        self.embedder_loader = EmbedderLoader()
        self._list_vaults = list_vaults
        self._tasks = tasks
        self._interval_seconds = interval_seconds
        self._request_event = threading.Event()
        self._stop_event = threading.Event()
        self._task_lock = threading.Lock()

    def record_request(self) -> None:
        self._request_event.set()
        _import_numpy()

    def start_thread(self, *, preload_embedder: bool = False) -> None:
        threading.Thread(target=self._run_when_idle, args=[preload_embedder], daemon=True).start()

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Run the thread for the duration of the block. On exit no task is running, so the vaults can be closed."""
        self.start_thread()
        try:
            yield
        finally:
            self._stop_event.set()
            self.record_request()
            with self._task_lock:
                pass

    def run_tasks(self) -> None:
        """Run one pass on this thread. A failing task is logged and does not prevent the others."""
        _import_numpy()
        with suppress(_Interrupted), _log_errors():
            for vault in self._list_vaults():
                for task in self._tasks:
                    with _log_errors():
                        self._run_task(task, vault)

    def _run_task(self, task: maintenance.Task, vault: Vault) -> None:
        self._raise_if_interrupted()
        # Outside the task lock, so that a shutdown does not wait for a model download.
        if task is maintenance.embed_records and not self.embedder_loader.load_embedder(vault.settings):
            return
        with self._task_lock:
            self._raise_if_interrupted()
            task(maintenance.MaintenanceRun(vault, raise_if_interrupted=self._raise_if_interrupted))

    def _run_when_idle(self, preload_embedder: bool) -> None:
        if preload_embedder:
            self._request_event.wait(PRELOAD_DELAY_SECONDS)
            with suppress(ReverieError):  # the first request reports it
                self.embedder_loader.load_embedder(config.load_settings())
        while True:
            self._request_event.clear()
            if self._stop_event.wait(IDLE_SECONDS):
                return
            _release_free_memory()
            self.run_tasks()
            _release_free_memory()
            self._request_event.wait(self._interval_seconds)

    def _raise_if_interrupted(self) -> None:
        if self._request_event.is_set() or self._stop_event.is_set():
            raise _Interrupted


def _release_free_memory() -> None:
    """glibc keeps freed memory for reuse, which is tens of megabytes in an idle server."""
    import ctypes

    if sys.platform == "linux" and (malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        malloc_trim(0)


@contextmanager
def _log_errors() -> Iterator[None]:
    try:
        yield
    except _Interrupted:
        raise
    except ReverieError as error:
        _logger.warning("%s", error)
    except Exception:  # the thread must survive a bug in one task
        _logger.exception("A background task failed.")
