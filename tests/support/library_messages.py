"""Extracts the library's messages from its source. Each value of an f-string becomes a numbered placeholder."""

import ast
import re
from functools import cache
from itertools import product
from pathlib import Path

import reverie

SOURCE_DIRECTORY = Path(reverie.__file__).parent
# No page runs this code, or shows its errors.
UNREACHABLE_PATTERN = re.compile(
    r"kit/|sync/|guidance/|lazy_import|registry|backup/(snapshot|markdown)|dream/(guard|reflection)"
    r"|conversations/summaries|audit/attestation|sharing/(mounts|hub/(?!arbitration|postgres))"
    r"|interfaces/(?!arguments)"
)
# Elsewhere only exceptions and the arguments of these functions are messages.
REPORTING_FUNCTION_PATTERN = re.compile(
    r"_?(add|report)_problem|Problem|request_(operation|vote)|(sanitize|validate)_text"
)
# These return messages as data, so each phrase in them is one: a module, or one of its top-level definitions.
REPORTING_CODE = """
    audit/checkpoints audit/verification database diagnostics/assessment diagnostics/isolation:verify_isolation
    dream/apply dream/maintenance dream/runner dream/schedule erasure/executor erasure/purge erasure/receipts
    importers/detection importers/files importers/formats importers/importer importers/rule_files importers/statements
    memories/entities:_build_observation memories/review:request_annotation signing storage/integrity
    importers/transcript storage/migrations study/database study/parsers/json_export study/parsers/loader
    study/parsers/markdown study/parsers/table:parse_rows study/parsers/table:_assign_roles_by_name
    study/parsers/table:_assign_roles_by_position registry:list_link_problems
"""
# Their arguments are stored or searched for, not displayed.
DATA_FUNCTIONS = {"remember", "recall_ids", "Message", "record_decision", "compile", "split", "execute", "fetch_rows"}


@cache
def parse_modules():
    return {
        path.relative_to(SOURCE_DIRECTORY).with_suffix("").as_posix(): ast.parse(path.read_text(encoding="utf-8"))
        for path in SOURCE_DIRECTORY.rglob("*.py")
    }


def extract_library_messages():
    trees = parse_modules()
    roots = [
        node
        for module, tree in trees.items()
        if not UNREACHABLE_PATTERN.match(module)
        for node in ast.walk(tree)
        if isinstance(node, ast.Raise) or REPORTING_FUNCTION_PATTERN.fullmatch(get_called_name(node))
    ]
    for module, _, name in (entry.partition(":") for entry in REPORTING_CODE.split()):
        definitions = {getattr(node, "name", None): node for node in trees[module].body}
        roots.append(definitions[name] if name else trees[module])
    return {message for root in roots for message in iterate_templates(root) if is_phrase(message)}


def get_called_name(node):
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def is_phrase(template):
    has_words = re.search(r"[a-z]{2}\S* \S|\S [a-z]{2}", template) and not template.endswith(" ")
    return has_words and not re.search(r"SELECT|ORDER BY|PRAGMA|CAST|[|\n]", template)


def iterate_templates(node):
    match node:
        case ast.Expr(value=ast.Constant()) | ast.TemplateStr():  # a docstring, or SQL
            return
        case ast.Constant(value=str()):
            yield from expand_parts([node])
        case ast.JoinedStr():
            yield from expand_parts(node.values)
        case ast.Call() if get_called_name(node) == "_":  # in the pages' own catalogue
            return
        case _ if get_called_name(node) not in DATA_FUNCTIONS:
            for child in ast.iter_child_nodes(node):
                yield from iterate_templates(child)


def expand_parts(parts):
    """Yield one template for each outcome of the choices between two literals in `parts`."""
    for texts in product(*map(list_alternatives, parts)):
        template = "".join("\0" if text is None else re.sub(r"([{}])", r"\1\1", text) for text in texts)
        first, *others = re.split("\0+|^(?= )", template)  # a leading space follows a value; adjacent values merge
        yield first + "".join(f"{{{index}}}{text}" for index, text in enumerate(others))


def list_alternatives(part):
    match part:
        case ast.Constant(value=text):
            return [text]
        case ast.FormattedValue(value=ast.IfExp(body=ast.Constant(value=first), orelse=ast.Constant(value=second))):
            return [first, second]
    return [None]


def extract_argument_values(parameter):
    """Return the string literals that the library passes, or has as a default, for each parameter of this name."""
    nodes = [node for tree in parse_modules().values() for node in ast.walk(tree)]
    indices_by_function, expressions = {}, []
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            names = [argument.arg for argument in node.args.posonlyargs + node.args.args if argument.arg != "self"]
            defaults = [*zip(names[::-1], node.args.defaults[::-1], strict=False)]
            defaults += zip([argument.arg for argument in node.args.kwonlyargs], node.args.kw_defaults, strict=True)
            expressions += [default for name, default in defaults if name == parameter and default]
            if parameter in names:
                indices_by_function[node.name] = names.index(parameter)
    for node in nodes:
        if isinstance(node, ast.Call):
            expressions += [keyword.value for keyword in node.keywords if keyword.arg == parameter]
            if (index := indices_by_function.get(get_called_name(node))) is not None:
                expressions += node.args[index : index + 1]
    branches = [[item.body, item.orelse] if isinstance(item, ast.IfExp) else [item] for item in expressions]
    return {item.value for items in branches for item in items if isinstance(item, ast.Constant) and item.value}
