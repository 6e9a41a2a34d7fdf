"""A child process that redacts and tokenizes messages while an import parses and writes the others.

It runs this module by name: `multiprocessing` would import the caller's `__main__` again on Windows and macOS. Requests
and responses are pickled lists, in order. The worker is only a cache: the write path computes what it does not supply.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, cast

from reverie.text.index_tokens import PreparedText, TextKey, prepare_message_text

# The worker's sending thread waits this long for the interpreter lock, and the parent process waits with it.
_SWITCH_INTERVAL_SECONDS = 0.0005


class TextWorker:
    def __init__(self) -> None:
        """Raises OSError if the process cannot start."""
        self._process = subprocess.Popen(
            [sys.executable, "-S", "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self._responses = cast("IO[bytes]", self._process.stdout)
        self._sender = _Sender(cast("IO[bytes]", self._process.stdin))
        self._pending_requests: deque[list[TextKey]] = deque()

    def submit_texts(self, keys: list[TextKey]) -> None:
        self._pending_requests.append(keys)
        self._sender.send_value(keys)

    def receive_texts(self) -> dict[TextKey, PreparedText]:
        """Wait for the response to the oldest pending request. It is empty if the worker has failed."""
        keys = self._pending_requests.popleft()
        try:
            return dict(zip(keys, map(PreparedText._make, pickle.load(self._responses)), strict=True))
        except Exception:  # the worker has exited, or the output is not a response
            self._process.kill()
            self._responses.read()  # the position of the next response is unknown
            return {}

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._responses.close()
        self._sender.close()


class _Sender:
    """Writes to a pipe on a thread, so that neither process blocks while the pipe is full."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self._payloads: SimpleQueue[bytes] = SimpleQueue()  # an empty payload ends the thread
        self._thread = threading.Thread(target=self._write_payloads, daemon=True)
        self._thread.start()

    def send_value(self, value: object) -> None:
        self._payloads.put(pickle.dumps(value))

    def close(self) -> None:
        self._payloads.put(b"")
        self._thread.join()

    def _write_payloads(self) -> None:
        with suppress(OSError), self._pipe:
            while True:
                # One write for all of them, since each write waits for the interpreter lock.
                payloads = [self._payloads.get() for _ in range(self._payloads.qsize() or 1)]
                self._pipe.write(b"".join(payloads))
                self._pipe.flush()
                if not payloads[-1]:
                    return


def serve_requests() -> None:
    """Answer the requests on stdin until the parent process closes it or exits."""
    gc.disable()  # the work creates no reference cycles
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    sender = _Sender(sys.stdout.buffer)
    try:
        while True:
            sender.send_value([tuple(prepare_message_text(*key)) for key in pickle.load(sys.stdin.buffer)])
    finally:
        os._exit(0)  # the sending thread may be blocked in a write


if __name__ == "__main__":
    serve_requests()
