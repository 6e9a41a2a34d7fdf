"""Detection of a JSON file's format from its content. Both chat vendors name their export conversations.json."""

import re
from contextlib import suppress
from itertools import islice

from reverie.errors import InvalidInput
from reverie.importers.files import NOT_UTF8_REASON, Record, SourceFile, iter_json_items, iter_lines, parse_json_line
from reverie.importers.formats import EXPORT_FORMAT_NAME, MEMORY_STORE_FORMATS, TRANSCRIPT_FORMATS, FileFormat

HEAD_BYTES = 2**18
MAX_SAMPLED_RECORDS = 50
UNKNOWN_FORMAT_REASON = "unknown format"


def detect_format(source: SourceFile) -> FileFormat:
    """Return the format of `source`, or raise InvalidInput with the most specific known cause."""
    with source.open() as stream:
        head_bytes = stream.read(HEAD_BYTES)
    if head_bytes.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InvalidInput(NOT_UTF8_REASON)
    head = head_bytes.decode("utf-8-sig", "replace").lstrip()
    if not head:
        raise InvalidInput("an empty file")
    if re.match(r"\[\s*\{", head):
        return _detect_array_format(source, head)
    if re.match(r'\{\s*"conversations"\s*:\s*\[', head):
        return _detect_document_format(head, "conversations.item")
    if not re.match(r"\{\s*\n", head) and (name := _find_json_lines_format(source)):
        return FileFormat(name)
    if "}\r{" in head:
        raise InvalidInput("lines that end in a bare CR; save the file with LF or CRLF")
    if source.path.suffix.lower() != ".json" and not head.startswith("{"):
        raise InvalidInput(UNKNOWN_FORMAT_REASON)
    file_format = _detect_document_format(head, "")
    if not head.startswith("{"):
        raise InvalidInput("a comment or other text before the JSON; remove it")
    return file_format


def _find_json_lines_format(source: SourceFile) -> str | None:
    with source.open() as stream:
        for line, size in islice(iter_lines(stream), MAX_SAMPLED_RECORDS):
            with suppress(InvalidInput):
                if name := _find_record_format(parse_json_line(line.decode("utf-8", "replace").encode("utf-8"), size)):
                    return name
    return None


def _find_record_format(record: Record) -> str | None:
    if record.get("format") == EXPORT_FORMAT_NAME:
        return EXPORT_FORMAT_NAME
    if record.get("type") in ("user", "assistant") and "message" in record:
        return "qwen-code" if isinstance(record["message"], dict) and "parts" in record["message"] else "claude-code"
    for name, transcript_format in TRANSCRIPT_FORMATS.items():
        if any(signature <= record.keys() for signature in transcript_format.signatures):
            return name
    return None


def _detect_array_format(source: SourceFile, head: str) -> FileFormat:
    """The records of any JSON Lines format are also accepted as one array."""
    with suppress(InvalidInput), source.open() as stream:
        for record in islice(iter_json_items(stream, "item"), MAX_SAMPLED_RECORDS):
            if isinstance(record, dict) and (name := _find_record_format(record) or "") in TRANSCRIPT_FORMATS:
                return FileFormat(name, "item")
    return _detect_document_format(head, "item")


def _detect_document_format(head: str, json_prefix: str) -> FileFormat:
    """A document may be too large to parse here, so it is identified by the keys in `head`."""
    keys = set(re.findall(r'"(\w{1,20})"\s*:', head))
    if "data_files" in keys:
        raise InvalidInput("only the manifest of a claude.ai export; download the zips that it lists and import those")
    if {"mapping", "parent"} <= keys:
        return FileFormat("chatgpt", json_prefix)
    for name, signatures in MEMORY_STORE_FORMATS.items():
        if keys.isdisjoint({"sessionId", "chat_messages"}) and any(signature <= keys for signature in signatures):
            return FileFormat(name)
    for name in "claude-ai", "gemini-cli":
        if TRANSCRIPT_FORMATS[name].signatures[0] <= keys:
            return FileFormat(name, json_prefix)
    if {"role", "content"} <= keys and (json_prefix or "messages" in keys):
        return FileFormat("plain", json_prefix)
    raise InvalidInput(UNKNOWN_FORMAT_REASON)
