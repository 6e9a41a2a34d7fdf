"""A trace as a graph: evidence on the left, the record in the middle, what depends on it on the right."""

from collections import Counter
from dataclasses import replace

from reverie.audit.provenance import Step, Trace
from reverie.interfaces.web.charts import Graph, Node, compute_layout
from reverie.interfaces.web.highlighting import truncate_text
from reverie.interfaces.web.labels import format_reference
from reverie.interfaces.web.rendering import format_record_url
from reverie.interfaces.web.translation import N_, _, gettext
from reverie.storage.notes import UNDONE_STATE

MAX_DEPTH = 3
MAX_COLUMN_NODES = 6  # one more node shows the number omitted
NODE_HEIGHT_PX = 82
ORIGIN_LABELS = {
    "derived_from": N_("source"),
    "supported_by": N_("vote for"),
    "opposed_by": N_("vote against"),
    "supersedes": N_("replaced"),
}
DEPENDENT_LABELS = {"derived_from": N_("drawn from it"), "supersedes": N_("replaces it")}
_DECISION_LABELS = {
    "dream": N_("Proposed by a dream"),
    "approve": N_("Approved by you"),
    "resolve": N_("Settled by you"),
    "edit": N_("Edited"),
    "reject": N_("Rejected"),
    "retire": N_("Retired"),
    "reinstate": N_("Restored"),
    "rollback": N_("Rolled back"),
    "supersede": N_("Replaced"),
    "shadow": N_("Overridden"),
    "merge": N_("Merged"),
    "flag": N_("Conflict"),
    "feedback": N_("Feedback"),
}


def build_provenance_graph(trace: Trace) -> Graph | None:
    if trace.subject is None:
        return None
    nodes = {trace.id: replace(_build_node(trace.id, trace.subject, 0, ""), style="subject", link=None)}
    states = {step.id: step.state for step in (trace.subject, *trace.origins, *trace.dependents)}
    edges, column_sizes = [], Counter[int]()
    for direction, steps, relation_labels in (
        (-1, trace.origins, ORIGIN_LABELS),
        (1, trace.dependents, DEPENDENT_LABELS),
    ):
        for index, step in enumerate(steps):
            is_history = step.relation == "written_by" and (step.type != "decision" or step.depth > 1)
            is_undone = step.state == UNDONE_STATE and _get_action(step) != "dream"
            if step.parent not in nodes or step.depth > MAX_DEPTH or is_history or is_undone:
                continue
            key, column = step.id or f"outside {direction * index}", direction * step.depth
            if step.type == "serving":
                key = f"given to {step.author}"  # one node for each agent
            if key not in nodes:
                column_sizes[column] += 1
                if column_sizes[column] > MAX_COLUMN_NODES:
                    continue
                label = gettext(relation_labels.get(step.relation, ""))
                if step.relation == "supersedes":
                    successor_state, predecessor_state = (step.state, states[step.parent])[::direction]
                    if successor_state == "pending":
                        label = _("replacement proposed")
                    elif successor_state == "rejected" or predecessor_state != "superseded":
                        label = _("replacement not applied")
                nodes[key] = _build_node(key, step, column, label)
            edges.append((key, step.parent, step.relation) if direction < 0 else (step.parent, key, step.relation))
    overflow_nodes = [
        Node(f"rest {column}", column, "", _("and %(count)s more", count=size - MAX_COLUMN_NODES), "rest")
        for column, size in column_sizes.items()
        if size > MAX_COLUMN_NODES
    ]
    return compute_layout([*nodes.values(), *overflow_nodes], edges, NODE_HEIGHT_PX) if edges else None


def _get_action(step: Step) -> str:
    """Return the action of a decision that wrote a version."""
    return step.text.partition("; ")[2].partition(":")[0]


def _format_speaker(speaker: str) -> str:
    labels = {"user": _("you said"), "assistant": _("the agent said"), "tool": _("a tool reported")}
    return labels.get(speaker) or _("%(speaker)s said", speaker=speaker)


def _build_node(key: str, step: Step, column: int, relation_label: str) -> Node:
    label, text, style = gettext(step.type), step.quote or step.text, "note"
    if step.type == "decision" and not key.startswith("m"):  # "decision" is also a kind of memory
        text = gettext(_DECISION_LABELS.get(_get_action(step), _get_action(step)))
    elif step.type == "serving":
        text = _("Given to %(agent)s", agent=(step.author or "").removeprefix("agent:"))
        label = _("context")
    elif step.type == "reference":
        text = step.quote or format_reference(step.text)
    elif step.type == "message":
        label, style = _format_speaker(step.author or ""), "said"
    elif key.startswith("m"):
        style = "memory"
    link = None if style == "note" else format_record_url(key)
    return Node(
        key,
        column,
        " · ".join(filter(None, [label, relation_label])),
        truncate_text(text or label, 160),
        style,
        link,
    )
