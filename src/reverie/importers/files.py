"""A file to import, on disk or in a zip archive, and streaming access to its JSON records."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any, cast

from reverie.errors import InvalidInput, TooLarge
from reverie.scopes import compute_digest

MAX_LINE_BYTES = 64 * 2**20
NOT_UTF8_REASON = "not UTF-8 text; save the file as UTF-8"
MAX_JSON_VALUE_CHARS = 128 * 2**20
_CHUNK_BYTES = 2**20
_MAX_TOKEN_CHARS = 16  # a chunk may end this far into a literal or an escaped surrogate pair

type Record = dict[str, Any]


@dataclass
class SourceFile:
    path: Path  # for a zip member: the archive's path joined with the member's
    size: int
    modified_at: datetime
    opener: Callable[[], IO[bytes]]
    is_zip_member: bool = False
    stream: IO[bytes] | None = None
    original_name: str | None = None  # the `name` that a renamed or copied file had when it was first imported

    @classmethod
    def from_path(cls, path: Path) -> SourceFile:
        stat = path.stat()
        return cls(path, stat.st_size, datetime.fromtimestamp(stat.st_mtime, UTC), lambda: path.open("rb"))

    @property
    def name(self) -> str:
        return replace_lone_surrogates(str(self.path))

    @property
    def stem(self) -> str:
        return replace_lone_surrogates(Path((self.original_name or self.name).removesuffix(".zst")).stem)

    @property
    def is_compressed(self) -> bool:
        return self.path.suffix == ".zst"

    @property
    def bytes_read(self) -> int:
        return self.stream.tell() if self.stream and not self.stream.closed else self.size

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self.opener() as self.stream:
            if not self.is_compressed:
                yield self.stream
                return
            from compression import zstd

            try:
                yield cast("IO[bytes]", zstd.ZstdFile(self.stream))
            except (zstd.ZstdError, EOFError) as error:
                raise InvalidInput(f"corrupt zstd data ({error})") from None


def is_file_or_zip_member(path: Path) -> bool:
    """Whether `path` is a file or is below one. The member itself is not looked up in its archive."""
    return any(candidate.is_file() for candidate in (path, *path.parents))


def compute_cursor_key(source_name: str) -> str:
    return compute_digest(source_name)[:32]


def replace_lone_surrogates(text: str) -> str:
    """Replace each lone surrogate in `text`, which SQLite rejects, with a question mark."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode("utf-8")


def iter_lines(stream: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """Yield each line and its size. To bound memory, a line over MAX_LINE_BYTES yields only its last chunk."""
    while line := stream.readline(MAX_LINE_BYTES):
        size = len(line)
        while size >= MAX_LINE_BYTES and not line.endswith(b"\n") and (line := stream.readline(2**20)):
            size += len(line)
        yield line, size


def parse_json_line(line: bytes, size: int = 0) -> Record:
    if size > MAX_LINE_BYTES:
        raise InvalidInput(f"a line of over {MAX_LINE_BYTES >> 20} MB")
    try:
        record = _load_json(line)
    except UnicodeDecodeError:
        raise InvalidInput(NOT_UTF8_REASON) from None
    except ValueError, RecursionError:
        raise InvalidInput("a line that is not valid JSON") from None
    if not isinstance(record, dict):
        raise InvalidInput("a line that is not a JSON object")
    return record


def _load_json(line: bytes) -> Any:
    import orjson

    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError:  # it rejects a byte-order mark, NaN and lone surrogates, which transcripts contain
        return json.loads(line.decode("utf-8-sig"))


def iter_json_items(stream: IO[bytes], json_prefix: str) -> Iterator[Any]:
    """Yield a JSON document's values, holding one in memory at a time.

    `json_prefix` is "" for the top-level values, and otherwise selects the items of the document's first array.
    """
    reader = _JsonReader(stream)
    try:
        if json_prefix:
            reader.skip_pattern(r"[^\[]*")
            reader.offset += 1
        while (character := reader.skip_pattern(r"[\s,]*")) and character != "]":
            yield reader.decode_value()
        if json_prefix and not character:
            raise ValueError
    except UnicodeDecodeError:
        raise InvalidInput(NOT_UTF8_REASON) from None
    except RecursionError:
        raise TooLarge("JSON that is nested too deeply") from None
    except InvalidInput:
        raise
    except ValueError:
        raise InvalidInput("the JSON is invalid or truncated; the records before the error were read") from None


class _JsonReader:
    """Decodes consecutive values. The buffer doubles while a value is incomplete, so the time is linear."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.text_decoder = stream, codecs.getincrementaldecoder("utf-8-sig")()
        self.json_decoder = json.JSONDecoder()
        self.buffer, self.offset = "", 0

    def skip_pattern(self, pattern: str) -> str:
        """Skip the characters that match, and return the next one, or "" at the end of the stream."""
        while True:
            match = re.compile(pattern).match(self.buffer, self.offset)
            self.offset = match.end() if match else self.offset
            if self.offset < len(self.buffer) or not self._read_chunk():
                return self.buffer[self.offset : self.offset + 1]

    def decode_value(self) -> Any:
        while True:
            try:
                value, self.offset = self.json_decoder.raw_decode(self.buffer, self.offset)
            except json.JSONDecodeError as error:
                is_at_end = error.msg.startswith("Unterminated") or len(self.buffer) - error.pos < _MAX_TOKEN_CHARS
                if not is_at_end or not self._read_chunk():
                    raise
            else:
                return value

    def _read_chunk(self) -> bool:
        pending = self.buffer[self.offset :]
        if len(pending) > MAX_JSON_VALUE_CHARS:
            raise TooLarge(f"a conversation or other JSON value of over {MAX_JSON_VALUE_CHARS >> 20} MB")
        chunk = self.stream.read(max(_CHUNK_BYTES, len(pending)))
        self.buffer, self.offset = pending + self.text_decoder.decode(chunk), 0
        return bool(chunk)
