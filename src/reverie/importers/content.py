"""Pure functions that extract text and timestamps from the fields of transcript records."""

import re
import zlib
from datetime import UTC, datetime, tzinfo
from typing import Any

_TEXT_BLOCK_TYPES = ("text", "input_text", "output_text", "audio_transcription")
_MAX_EPOCH_SECONDS = 1e11  # the year 5138; a larger value is in milliseconds


def compute_checksum(text: str) -> int:
    return zlib.crc32(text.encode("utf-8", "replace"))


def compute_short_hash(text: str) -> int:
    """Return 16 bits: enough to distinguish adjacent messages, too few to confirm a guess at an erased one."""
    return compute_checksum(text.strip()) & 0xFFFF


def remove_elements(text: str, *tags: str) -> str:
    """Remove the elements `tags` from `text`. An unclosed one that starts a line was truncated, and is removed too."""
    for tag in tags:
        if f"<{tag}" in text:
            prefix, *segments = re.split(rf"<{tag}(?: [^<>]*)?>", text)
            pieces = [prefix]
            for segment in segments:
                _, closing_tag, suffix = segment.partition(f"</{tag}>")
                is_inline_mention = pieces[-1].rpartition("\n")[2].strip() and not segment.startswith("\n")
                pieces.append(suffix if closing_tag else f"<{tag}>{segment}" if is_inline_mention else "")
            text = "".join(pieces)
    return text


def extract_element(text: str, tag: str) -> str:
    """Return the content of the element `tag`, or "" if it is absent or unclosed."""
    content, closing_tag, _ = text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")
    return content if closing_tag else ""


def list_text_blocks(content: Any) -> list[str]:
    """Return the texts in a string, a block or a list of either, ignoring images, reasoning and tool blocks."""
    texts = []
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, str):
            texts.append(block)
        elif block and block.get("type", "text").lower() in _TEXT_BLOCK_TYPES:
            texts.append("" if block.get("thought") else block.get("text") or "")
    return [text for text in texts if text]


def extract_text(content: Any) -> str:
    return "\n".join(list_text_blocks(content))


def parse_timestamp(value: Any, zone: tzinfo | None = None) -> datetime | None:
    """Parse ISO 8601 or epoch seconds or milliseconds. The result is in `zone` unless `value` has a non-zero offset."""
    timestamp = parse_instant(value, zone)
    return timestamp and localize_timestamp(timestamp, zone)


def localize_timestamp(timestamp: datetime, zone: tzinfo | None) -> datetime:
    """Convert a `timestamp` in UTC to `zone`: clients record UTC wherever the person is."""
    return timestamp if timestamp.utcoffset() else timestamp.astimezone(zone)


def parse_instant(value: Any, zone: tzinfo | None) -> datetime | None:
    """Parse like `parse_timestamp`, without the costly conversion. `zone` applies only if `value` has no offset."""
    try:
        # Up to eight digits are an ISO 8601 basic date.
        if isinstance(value, str) and (
            ":" in value or len(value) <= 8 or not value.strip().replace(".", "", 1).isdigit()
        ):
            timestamp = datetime.fromisoformat(value.strip())
            timestamp = timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=zone).astimezone(UTC)
        else:
            number = float(value)
            timestamp = datetime.fromtimestamp(number / 1000 if number > _MAX_EPOCH_SECONDS else number, UTC)
    except ArithmeticError, OSError, TypeError, ValueError:
        return None
    return timestamp if 1970 < timestamp.year < 3000 else None
