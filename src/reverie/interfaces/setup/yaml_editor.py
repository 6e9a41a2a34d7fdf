"""Format-preserving edits of another program's YAML configuration."""

import json
from typing import Any

import yaml

from reverie.interfaces.setup.config_editor import Document, KeyPath, nest_value


class YamlDocument(Document):
    """Block collections gain and lose whole lines. Any other node is rewritten as JSON, which is valid YAML."""

    def set_value(self, keys: KeyPath, value: Any) -> None:
        node, remaining_keys = self._find_deepest_node(keys)
        new_value = nest_value(remaining_keys, value)
        if node is None:
            text = self._insert_lines(len(self.text), new_value, 0)
        elif remaining_keys and _is_block_collection(node):
            text = self._insert_lines(self._find_line_end(node), new_value, self._find_column(node))
        else:
            node_keys = keys[: len(keys) - len(remaining_keys)]
            if remaining_keys and (old_value := self._get_data(node_keys)):
                new_value = old_value + new_value if isinstance(old_value, list) else old_value | new_value
            text = self._replace_node(node, new_value)
        self.replace_text(keys, text)

    def remove_value(self, keys: KeyPath) -> None:
        """Remove the value at `keys`, and any parent that becomes empty."""
        parent, _ = self._find_deepest_node(keys[:-1])
        if parent is None or (len(parent.value) == 1 and keys[:-1]):
            return self.remove_value(keys[:-1])
        if not _is_block_collection(parent):
            remainder = self._get_data(keys[:-1]).copy()
            del remainder[keys[-1]]
            return self.replace_text(keys, self._replace_node(parent, remainder))
        first_node, value_node = _get_members(parent)[keys[-1]]
        start = self.text.rfind("\n", 0, first_node.start_mark.index) + 1
        self.replace_text(keys, self.text[:start] + self.text[self._find_line_end(value_node) :])

    def _parse_text(self, text: str) -> Any:
        try:
            return yaml.safe_load(text) or {}
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from None

    def _find_deepest_node(self, keys: KeyPath) -> tuple[yaml.Node | None, KeyPath]:
        node = yaml.compose(self.text, yaml.SafeLoader)
        while keys and node and (member := _get_members(node).get(keys[0])):
            node, keys = member[1], keys[1:]
        return node, keys

    def _get_data(self, keys: KeyPath) -> Any:
        value = self.data
        for key in keys:
            value = value[key]
        return value

    def _replace_node(self, node: yaml.Node, value: Any) -> str:
        start, end = node.start_mark.index, _find_last_leaf(node).end_mark.index
        prefix = " " if start == end else ""  # a key without a value
        if _is_block_collection(node):  # a sequence may have the indentation of its key, which a flow node may not
            prefix = "  "
        return self.text[:start] + prefix + json.dumps(value, ensure_ascii=False) + self.text[end:]

    def _insert_lines(self, offset: int, value: Any, column: int) -> str:
        lines = yaml.safe_dump(value, allow_unicode=True, sort_keys=False, width=float("inf")).splitlines()
        separator = "" if self.text[:offset].endswith("\n") or not offset else self.newline
        new_text = "".join(" " * column + line + self.newline for line in lines)
        return self.text[:offset] + separator + new_text + self.text[offset:]

    def _find_line_end(self, node: yaml.Node) -> int:
        """A collection's own end mark lies after the comments that follow it."""
        return self.text.find("\n", _find_last_leaf(node).end_mark.index - 1) + 1 or len(self.text)

    def _find_column(self, node: yaml.Node) -> int:
        """Return the column of a block collection's keys or dashes."""
        if isinstance(node, yaml.MappingNode):
            return int(node.value[0][0].start_mark.column)
        dash_offset = self.text.rindex("-", 0, node.value[0].start_mark.index)
        return dash_offset - self.text.rfind("\n", 0, dash_offset) - 1


def _is_block_collection(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _get_members(node: yaml.Node) -> dict[str | int, tuple[yaml.Node, yaml.Node]]:
    """Return the first node and the value node of each member."""
    if isinstance(node, yaml.MappingNode):
        return {str(key.value): (key, value) for key, value in node.value}
    return dict(enumerate(zip(node.value, node.value, strict=True))) if isinstance(node, yaml.SequenceNode) else {}


def _find_last_leaf(node: yaml.Node) -> yaml.Node:
    while _is_block_collection(node):
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return node
