"""Import of other memory systems' files: the MCP reference memory server's graph, and a Mem0 export."""

from collections.abc import Iterator

from reverie.errors import InvalidInput
from reverie.importers.content import parse_timestamp
from reverie.importers.files import Record, SourceFile, iter_json_items
from reverie.importers.job import ImportJob
from reverie.importers.statements import Statement, StatementFile
from reverie.scopes import find_checkout_root, resolve_scope

MAX_MEMORIES_PER_FILE = 50_000
MEM0_DEFAULT_ROW_COUNT = 20


def parse_memory_store(source: SourceFile, format_name: str, job: ImportJob) -> StatementFile:
    """Return the file's memories as unconfirmed facts, since a model wrote them."""
    with source.open() as stream:
        values = list(iter_json_items(stream, ""))
    values = [item for value in values for item in (value if isinstance(value, list) else [value])]
    try:
        is_graph = format_name == "mcp-memory"
        statements = list((_iter_graph_statements if is_graph else _iter_mem0_statements)(values, source, job))
    except AttributeError, LookupError, TypeError:
        raise InvalidInput(f"a {format_name} file with an unexpected structure") from None
    checkout_root = find_checkout_root(source.path.parent)
    scope = job.get_effective_scope(resolve_scope(checkout_root) if checkout_root else None)
    return StatementFile(source.path, scope, "fact", statements, is_complete=is_graph)


def _iter_graph_statements(values: list[Record], source: SourceFile, job: ImportJob) -> Iterator[Statement]:
    timestamp = source.modified_at.astimezone(job.zone)
    # The server stores one entity or relation per line; its `read_graph` tool returns them in two lists.
    records = [
        item for value in values for item in [*value.get("entities", ()), *value.get("relations", ())] or [value]
    ]
    for record in records:
        if "relationType" in record:
            texts = [f"{record['from']} {record['relationType'].replace('_', ' ')} {record['to']}"]
        else:
            subject = f"{record['name']} ({record['entityType']})"
            texts = [f"{subject}: {observation}" for observation in record["observations"]] or [subject]
        yield from (Statement(text, source.name, None, timestamp) for text in texts)


def _iter_mem0_statements(values: list[Record], source: SourceFile, job: ImportJob) -> Iterator[Statement]:
    rows: list[Record] = []
    for value in values:
        rows += value.get("results") or value.get("memories") or [value]
    if len({row.get("user_id") for row in rows} - {None}) > 1:
        raise InvalidInput("a Mem0 export with several values of user_id; export one person's memories")
    if len(rows) == MEM0_DEFAULT_ROW_COUNT or any(value.get("next") for value in values[-1:]):
        job.report.add_problem(
            source.name,
            f"possibly further memories: Mem0's get_all returns {MEM0_DEFAULT_ROW_COUNT} rows, or one page, "
            "unless top_k is higher",
        )
    for row in rows:
        timestamp = parse_timestamp(row.get("updated_at") or row.get("created_at"), job.zone) or source.modified_at
        end_time = parse_timestamp(row.get("expiration_date"), job.zone)
        yield Statement(
            row["memory"].strip(), source.name, None, timestamp, valid_to=end_time and max(end_time, timestamp)
        )
