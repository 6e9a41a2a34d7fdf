"""Learning from real histories, on the model-labelled projects in ../shared/histories and on ../shared/preferences.

Found is the share of labelled memories in one of whose turns a proposal is anchored. Precision is the share of
proposals, lessons and skills aside, that are anchored in a labelled turn; "own turn" counts only the turn that a
proposal takes its wording from. Leaving one project out, the clustering thresholds are those that find the most on the
other projects at a precision of 75% or more. The word patterns were written with other turns in view.

Replay. Each day is ingested and dreamt over, and the proposals anchored in labelled turns are approved. A repeat is a
labelled turn on a later day than its memory's first. It counts if that memory was injected earlier in its conversation.

`--learner=NAME` adds both measures for a language model, which is sent the histories and costs tokens.
"""

import json
import sys
from collections import defaultdict
from functools import cache
from itertools import groupby, product
from statistics import mean
from unittest.mock import patch

import reverie
from benchmarks import histories
from benchmarks.common import QUICK, SAMPLES_DIRECTORY, print_table, use_temporary_home
from benchmarks.dream_factories import add_message
from reverie import Message, config
from reverie.dream import repetition
from reverie.dream.invitation import is_invitation_due
from reverie.inference.encoders import Embedder
from reverie.storage import messages

SHIPPED_THRESHOLDS = (repetition.MIN_COSINE, repetition.MIN_CONVERSATIONS)
THRESHOLD_GRID = tuple(product((0.76, 0.79, 0.82), (3, 4)))
MIN_TRAINING_PRECISION = 0.75
UNLIMITED_SETTINGS = {"dream_tokens_per_day": 10**9, "dream_writes_per_run": 1000}


@cache
def load_messages(project):
    with use_temporary_home() as home, reverie.open() as vault:
        vault.import_path(histories.extract_history(project, home))
        stored_messages = sorted(messages.list_messages_between(vault.store), key=lambda message: message.time)
    return [
        Message(message.ref, message.session, message.time, message.role, message.text, None, project, message.event)
        for message in stored_messages
    ]


@cache
def list_labelled_turns(project, row_type="memory"):
    return [set(label["turns"]) for label in histories.list_labels(row_type, project)]


def list_anchored_refs(vault, memory):
    ids = [anchor.record for anchor in memory.anchors if anchor.record]
    return [message.ref for message in messages.list_messages_by_id(vault.store, ids)]


def count_matches(vault, project, memories):
    """Return the counts of found memories, labelled memories, right proposals, right own turns and proposals."""
    labels, unsure_refs = list_labelled_turns(project), set().union(*list_labelled_turns(project, "unsure"))
    labelled_refs = set().union(*labels)
    refs_by_memory = [(memory, list_anchored_refs(vault, memory)) for memory in memories]
    anchored_refs = {ref for _, refs in refs_by_memory for ref in refs}
    scored = [
        refs
        for memory, refs in refs_by_memory
        if memory.kind not in ("lesson", "skill") and (labelled_refs & {*refs} or not unsure_refs >= {*refs})
    ]
    return (
        sum(bool(turns & anchored_refs) for turns in labels),
        len(labels),
        sum(bool(labelled_refs & {*refs}) for refs in scored),
        sum(refs[0] in labelled_refs for refs in scored),
        len(scored),
    )


def compute_rates(counts):
    found_count, label_count, right_count, own_turn_count, proposal_count = map(sum, zip(*counts, strict=True))
    return found_count / label_count, right_count / max(proposal_count, 1), own_turn_count / max(proposal_count, 1)


def format_rates(counts):
    return " / ".join(f"{rate:.0%}" for rate in compute_rates(counts))


def measure_project(project, model_learner):
    """Return the brief tokens, the labelled memories in no brief, and the match counts by thresholds or learner."""
    with use_temporary_home(), reverie.open() as vault:
        config.save_settings(**UNLIMITED_SETTINGS)
        vault.ingest(load_messages(project))
        counts = {}
        for cosine, conversation_count in THRESHOLD_GRID:
            with patch.multiple(repetition, MIN_COSINE=cosine, MIN_CONVERSATIONS=conversation_count):
                counts[cosine, conversation_count] = count_matches(vault, project, vault.dream(dry_run=True).proposed)
        token_count, briefed_ids = 0, []
        while (brief := vault.brief()).text:
            token_count += len(brief.text.encode()) / 4
            briefed_ids += [id for item in brief.evidence for id in (item.id, *item.copies)]
            vault.dream([], brief=brief.id)
        briefed_refs = {message.ref for message in messages.list_messages_by_id(vault.store, briefed_ids)}
    if model_learner:
        with use_temporary_home(), reverie.open() as vault:
            vault.ingest(load_messages(project))
            vault.dream_all(model_learner)
            proposals = [item.memory for item in vault.pending() if item.is_editable]
            counts[model_learner] = count_matches(vault, project, proposals)
    return token_count, sum(not turns & briefed_refs for turns in list_labelled_turns(project)), counts


def select_thresholds(training_counts):
    rates = {key: compute_rates([counts[key] for counts in training_counts]) for key in THRESHOLD_GRID}
    return max(rates, key=lambda key: (rates[key][1] >= MIN_TRAINING_PRECISION, rates[key][0]))


def replay_history(project, dream_over_day):
    """Return, for each repeat on a later day, whether its memory was already in the conversation's context."""
    labels, hits, first_days = list_labelled_turns(project), [], {}
    memory_ids, injected_ids = defaultdict(set), {}  # by index of the label, and by session
    with use_temporary_home(), reverie.open() as vault:
        config.save_settings(**UNLIMITED_SETTINGS)
        for day, day_messages in groupby(load_messages(project), key=lambda message: message.time.date()):
            day_messages = list(day_messages)
            for turn in (message for message in day_messages if message.role == "user"):
                if turn.session not in injected_ids:
                    injected_ids[turn.session] = set(vault.context(scope=project, session=turn.session).ids)
                for index in (index for index, turns in enumerate(labels) if turn.id in turns):
                    if first_days.setdefault(index, day) < day:
                        hits.append(bool(memory_ids[index] & injected_ids[turn.session]))
                if set().union(*memory_ids.values()) - injected_ids[turn.session]:
                    injected_ids[turn.session].update(vault.context(turn.text, project, session=turn.session).ids)
            vault.ingest(day_messages)
            dream_over_day(vault)
            for item in vault.pending():
                refs = list_anchored_refs(vault, item.memory) if item.is_editable else []
                if indices := [index for index, turns in enumerate(labels) if turns.intersection(refs)]:
                    memory_id = vault.approve(item.id).memory.id
                    for index in indices:
                        memory_ids[index].add(memory_id)
    return hits


def measure_preferences():
    lines = (SAMPLES_DIRECTORY / "preferences" / "preferences.jsonl").read_text(encoding="utf-8").splitlines()
    rows_by_topic, rates = defaultdict(list), []
    for row in map(json.loads, lines):
        rows_by_topic[row["topic"]].append(row)
    for start in range(0, 3 if QUICK else 30, 3):
        with use_temporary_home(), reverie.open() as vault:
            rows = [row for topic_rows in rows_by_topic.values() for row in topic_rows[start : start + 3]]
            ids = [add_message(vault, row["preference"], session=f"s{index}") for index, row in enumerate(rows)]
            anchored_ids = {anchor.record for memory in vault.dream().proposed for anchor in memory.anchors}
            rates += [id in anchored_ids for id in ids]
    return mean(rates)


def cache_embeddings():
    """The grid embeds the same sentences for each pair of thresholds."""
    import numpy as np

    embed, vectors = Embedder.embed, {}

    def embed_with_cache(embedder, texts):
        if new_texts := [text for text in dict.fromkeys(texts) if text not in vectors]:
            vectors.update(zip(new_texts, embed(embedder, new_texts), strict=True))
        return np.array([vectors[text] for text in texts]) if texts else embed(embedder, texts)

    return patch.object(Embedder, "embed", embed_with_cache)


def iterate_rows(model_learner):
    projects = ["gossamer", "mcp-chrome"] if QUICK else histories.list_projects()
    results = {project: measure_project(project, model_learner) for project in projects}
    turns = {project: [turn for turn in load_messages(project) if turn.role == "user"] for project in projects}
    costs = [results[project][0] / len(turns[project]) for project in projects]
    yield "Brief tokens a turn, by project", f"{min(costs):.0f} to {max(costs):.0f}", "≤ 60"
    yield "Labelled memories with no turn in a brief", sum(result[1] for result in results.values()), "0"
    rates = [mean(is_invitation_due(turn.text) for turn in turns[project]) for project in projects]
    yield "Prompts with an invitation, by project", f"{min(rates):.0%} to {max(rates):.0%}", "≤ 15%"

    counts = {project: result[2] for project, result in results.items()}
    held_out_counts = [
        counts[project][select_thresholds([counts[other] for other in projects if other != project])]
        for project in projects
    ]
    name = "found / precision / own turn"
    yield f"No model, as shipped: {name}", format_rates(count[SHIPPED_THRESHOLDS] for count in counts.values()), ""
    yield f"No model, leaving one project out: {name}", format_rates(held_out_counts), "≥ 30% / ≥ 70%"
    yield "No model: stated preferences learned", f"{measure_preferences():.0%}", "≥ 75%"
    if model_learner:
        yield (
            f"{model_learner}: {name}",
            format_rates(count[model_learner] for count in counts.values()),
            "≥ 70% / ≥ 70%",
        )
    for learner in filter(None, ("local", model_learner)):
        hits = [
            hit
            for project in projects
            for hit in replay_history(project, lambda vault, name=learner: vault.dream_all(name))
        ]
        yield f"Replay with {learner}: repeats already in context", f"{mean(hits):.0%} of {len(hits)}", "≥ 70%"


def main():
    if not histories.HISTORIES_DIRECTORY.is_dir():
        return print(f"Skipped: learning from histories needs the samples in {SAMPLES_DIRECTORY}.")
    model_learner = next((flag.partition("=")[2] for flag in sys.argv if flag.startswith("--learner=")), None)
    with cache_embeddings():
        print_table("Learning from histories", ("Measure", "Result", "Goal"), list(iterate_rows(model_learner)))


if __name__ == "__main__":
    main()
