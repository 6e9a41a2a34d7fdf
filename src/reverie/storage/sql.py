"""Builds SQL from t-strings, so that each value stands where it is used and is still bound as a parameter.

    t"SELECT {columns:raw} FROM notes WHERE key = {key} AND id IN {bind_set(ids)}"

A nested t-string is inlined. The `raw` format inlines the value, which must be a constant of the program.

In this package's queries, a unary plus, as in `+status`, stops SQLite from using an index on that column.
"""

import json
from collections.abc import Collection, Iterable
from string.templatelib import Template
from typing import Any

# The scopes that a caller may read, with "" for the global scope. None means every scope.
Scopes = Collection[str] | None


def render_sql(query: Template) -> tuple[str, list[Any]]:
    """Return the SQL text and its bindings."""
    bindings: list[Any] = []
    return _render_template(query, bindings), bindings


def _render_template(template: Template, bindings: list[Any]) -> str:
    sql = ""
    for part in template:
        if isinstance(part, str):
            sql += part
        elif isinstance(part.value, Template):
            sql += _render_template(part.value, bindings)
        elif part.format_spec == "raw":
            sql += str(part.value)
        else:
            # Without the plus, SQLite compiles the statement again whenever the limit is bound.
            sql += "+?" if sql.endswith("LIMIT ") else "?"
            bindings.append(part.value)
    return sql


def to_json_array(values: Iterable[Any]) -> str:
    return json.dumps(list(values))


def bind_set(values: Iterable[Any]) -> Template:
    """Return the right-hand side of an `IN`. It has one parameter, so one prepared statement serves every size."""
    return t"(SELECT value FROM json_each({to_json_array(values)}))"


def build_filter(**conditions: Any) -> Template:
    """Return a condition that each named column equals its value or is in its collection. None adds no condition."""
    condition = t"1"
    for column, value in conditions.items():
        if isinstance(value, str | int):
            condition += t" AND {column:raw} = {value}"
        elif value is not None:
            condition += t" AND {column:raw} IN {bind_set(value)}"
    return condition
