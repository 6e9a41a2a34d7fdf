"""The one JSON form of every result, shared by the CLI, MCP and HTTP."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date
from enum import Enum
from pathlib import PurePath
from typing import Any


def to_json_value(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: to_json_value(getattr(value, field.name)) for field in fields(value)}
    match value:
        case Enum():
            return to_json_value(value.value)
        case Mapping():
            return {to_json_value(key): to_json_value(item) for key, item in value.items()}
        case list() | tuple():
            return [to_json_value(item) for item in value]
        case set() | frozenset():
            return sorted(to_json_value(item) for item in value)
        case date():
            return value.isoformat()
        case PurePath():
            return str(value)
        case bytes():
            return value.hex()
    return value


def to_json(value: Any) -> str:
    return json.dumps(to_json_value(value), ensure_ascii=False)
