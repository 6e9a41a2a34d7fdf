"""Export of a whole vault as JSON Lines, and the import of such a file."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import orjson

from reverie import database
from reverie.backup.staging import create_copy, erase_recognized_content, open_staging_store, replay_erasures
from reverie.errors import InvalidInput
from reverie.filesystem import sync_file
from reverie.storage import ledger, tombstones, transfer, validation
from reverie.storage.ledger import encode_compact_json
from reverie.storage.transfer import DUMPED_COLUMNS, DumpedRow, LoadCounts, RowLoader
from reverie.types import Actor, Event, Kind, Origin, Relation, Status

if TYPE_CHECKING:
    from reverie.storage.store import Store

FORMAT_VERSION = 1
CONFIDENCE_SCALE = 1000  # confidence is stored in thousandths
MAX_ERROR_VALUE_CHARS = 80
_TIMESTAMP_FIELDS = {"time", "at", "valid_from", "valid_to", "recorded_at"}
_BOOLEAN_FIELDS = {"confirmed", "disputed"}
_JSON_FIELDS = {"detail", "body"}
_INTEGER_FIELDS = {"seq", "turn", "line", "version", "record", "votes", "start", "stop"}
_ENUM_FIELDS = {"event": Event, "kind": Kind, "origin": Origin, "relation": Relation, "status": Status}
_NON_TEXT_FIELDS = {*_TIMESTAMP_FIELDS, *_BOOLEAN_FIELDS, *_JSON_FIELDS, *_INTEGER_FIELDS, *_ENUM_FIELDS, "confidence"}
_OPTIONAL_FIELDS = {
    "message": {"speaker", "event", "source", "line"},
    "version": {"valid_to", "key", "pinned", "decision"},
    "edge": {"target", "start", "stop", "reference"},
}
_ID_PATTERNS = {"message": r"t\w{1,64}", "wording": r"m\w{1,64}", "version": r"m\w{1,64}", "note": r"[^mt\s]\S{0,200}"}


@dataclass
class Exported:
    path: Path
    messages: int
    memories: int


def export_jsonl(store: Store, actor: Actor, path: Path, *, overwrite: bool) -> Exported:
    result = Exported(path, messages=0, memories=0)
    with create_copy(store, actor, "export", path, overwrite=overwrite) as temporary_path, store.snapshot():
        temporary_path.touch(0o600)
        with temporary_path.open("wb") as file:
            header = {
                "format": "reverie",
                "version": FORMAT_VERSION,
                "vault": store.id,
                "seq": ledger.get_head_seq(store),
            }
            file.write(f"{json.dumps(header)}\n".encode())
            row_count = 0
            for kind, fields in filter(transfer.is_exportable, transfer.dump_rows(store, DUMPED_COLUMNS)):
                file.write(orjson.dumps(_serialize_row(kind, fields), option=orjson.OPT_APPEND_NEWLINE))
                row_count += 1
                result.messages += kind == "message"
                result.memories += kind == "version" and fields["version"] == 1
            file.write(f"{json.dumps({'row': 'end', 'rows': row_count})}\n".encode())
            sync_file(file)
    return result


def import_jsonl(store: Store, actor: Actor, path: Path) -> LoadCounts:
    """Import an export in one transaction, omitting what this vault has erased."""
    with store.write(actor) as tx:
        start_seq = tx.seq
        rows = filter(transfer.is_exportable, _read_rows(path))
        if not tombstones.get_tombstones(store):
            result = RowLoader(tx, "import").load(rows)
        else:
            with open_staging_store() as staging_store:
                with staging_store.write(actor) as staging_tx:
                    RowLoader(staging_tx, "import").load(rows)
                replay_erasures(store, staging_store, actor)
                erase_recognized_content(store, staging_store, actor)
                result = RowLoader(tx, "import").load(transfer.dump_rows(staging_store))
        if tx.seq > start_seq:
            tx.append_ledger_entry("import")
    return result


def _serialize_row(kind: str, fields: dict[str, Any]) -> dict[str, Any]:
    json_row = {"row": kind, **fields}
    utc_offset = json_row.pop("utc_offset", 0)
    for name, value in json_row.items():
        if value is None:
            continue
        if name in _TIMESTAMP_FIELDS:
            json_row[name] = database.from_epoch_microseconds(value, utc_offset).isoformat()
        elif name in _BOOLEAN_FIELDS:
            json_row[name] = bool(value)
        elif name in _JSON_FIELDS:
            json_row[name] = orjson.Fragment(value)  # stored as compact JSON
        elif name == "confidence":
            json_row[name] = value / CONFIDENCE_SCALE
        elif isinstance(value, bytes):
            json_row[name] = value.hex()
    return json_row


def _read_rows(path: Path) -> Iterator[DumpedRow]:
    allowed_kinds = list(DUMPED_COLUMNS)  # in the required order
    row_count, declared_row_count, line_number = 0, None, 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            json_rows = (json.loads(line) for line in file if (line_number := line_number + 1) and line.strip())
            _validate_header(next(json_rows, None))
            for json_row in json_rows:
                if declared_row_count is not None:
                    raise ValueError("no line may follow the 'end' row")
                if (kind := json_row["row"]) == "end":
                    declared_row_count = json_row["rows"]
                    continue
                if kind not in allowed_kinds:
                    raise ValueError(f"row {kind!r} is unknown or out of order; expected {', '.join(allowed_kinds)}")
                allowed_kinds = allowed_kinds[allowed_kinds.index(kind) :]
                row_count += 1
                if kind != "entry":
                    yield kind, _parse_row(kind, json_row)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InvalidInput(f"{path} is not UTF-8, so nothing was imported; convert it, or export again.") from None
    except json.JSONDecodeError as error:
        raise InvalidInput(f"{path}, line {line_number}: invalid JSON ({error.msg}). Nothing was imported.") from None
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        cause = f"the field {error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InvalidInput(f"{path}, line {line_number}: {cause}. Nothing was imported.") from None
    if declared_row_count != row_count:
        raise InvalidInput(f"{path} is truncated or has missing rows, so nothing was imported; export it again.")


def _validate_header(header: Any) -> None:
    if not isinstance(header, dict) or header.get("format") != "reverie":
        raise ValueError("the header must be a JSON object whose 'format' is 'reverie'")
    if header["version"] != FORMAT_VERSION:
        raise ValueError(f"version {header['version']!r} is unsupported (expected {FORMAT_VERSION}); upgrade Reverie")


def _parse_row(kind: str, json_row: dict[str, Any]) -> dict[str, Any]:
    """Convert a row to its stored form. The file is untrusted, so each field is validated as in any other write."""
    fields: dict[str, Any] = {}
    for name in DUMPED_COLUMNS[kind].split(", "):
        if name == "utc_offset":
            fields[name] = database.get_utc_offset_seconds(datetime.fromisoformat(json_row["time"]))
        elif json_row.get(name) is None and name in _OPTIONAL_FIELDS.get(kind, ()):
            fields[name] = None
        else:
            fields[name] = _parse_field(name, json_row[name])
    if kind in _ID_PATTERNS and not re.fullmatch(_ID_PATTERNS[kind], fields["id"], re.ASCII):
        raise ValueError(f"{fields['id'][:MAX_ERROR_VALUE_CHARS]!r} is not a valid {kind} id")
    return fields


def _parse_field(name: str, value: Any) -> Any:
    if name in _TIMESTAMP_FIELDS and isinstance(value, str):
        return database.to_epoch_microseconds(datetime.fromisoformat(value))
    if name in _BOOLEAN_FIELDS and type(value) is bool:
        return int(value)
    if name in _INTEGER_FIELDS and type(value) is int and abs(value) < 1 << 63:
        return value
    if name in _JSON_FIELDS and isinstance(value, dict):
        return encode_compact_json(validation.sanitize_json(json.loads(json.dumps(value, allow_nan=False))))
    if name == "confidence" and type(value) in (int, float) and 0 <= value <= 1:
        return round(value * CONFIDENCE_SCALE)
    if name in _ENUM_FIELDS and value in get_args(_ENUM_FIELDS[name]):
        return value
    if not isinstance(value, str) or name in _NON_TEXT_FIELDS or (name == "text" and not value.strip()):
        received = json.dumps(value, ensure_ascii=False)[:MAX_ERROR_VALUE_CHARS]
        choices = f"; expected one of {', '.join(get_args(_ENUM_FIELDS[name]))}" if name in _ENUM_FIELDS else ""
        raise ValueError(f"{name} has the invalid value {received}{choices}")
    return (
        validation.validate_scope(value)
        if name == "scope"
        else validation.sanitize_text(value, name, validation.MAX_MESSAGE_CHARS)
    )
