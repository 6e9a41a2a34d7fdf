"""Learning from feedback, on the model-labelled turns in ../shared/feedback.

Detection. Each dataset is ingested, each turn after the agent's preceding text; the local learner then runs until no
evidence is left. Turns labelled "unsure" are excluded from precision and recall. The scorer's only fitted parameter is
its threshold, so the cross-validated rows refit that for each author on the other authors' turns. Its patterns were
written with these turns in view, which no split corrects: expect lower figures on other people's turns. The rows
"development turns" use data/turns.txt, which is part of the project.

Replay. In time order, each session start and each prompt pass through the hook's code, in this process. After a rule's
first statement, its labelled text is proposed without cues and approved. A repetition counts if it is in a later
session and the rule was injected there before the repeating prompt. The vault also holds 500 generated rules about
everyday development. The cost is the tokens injected per session, relative to the plain text of all rules. In the
"prompts alone" rows, nothing is injected at session start.

Guard. The invalid proposals are those in dream_cases.py; the valid ones are the labelled rules, each quoting its turn.
"""

import json
import random
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import reverie
from benchmarks.common import QUICK, SAMPLES_DIRECTORY, print_table, use_temporary_home
from benchmarks.dream_cases import CROSS_LANGUAGE_CASES, build_invalid_proposals
from benchmarks.dream_factories import learn_memory
from reverie import Message, Proposal, config
from reverie.context.markup import quote_text
from reverie.dream.rule_detection import HIGH_CONFIDENCE_SCORE, score_rule_likelihood
from reverie.interfaces.clients import CLIENTS
from reverie.interfaces.hooks.events import HookEvent
from reverie.interfaces.hooks.handler import HookHandler
from reverie.text.token_count import count_tokens


class Dataset(NamedTuple):
    file_name: str
    top_divisor: int  # recall is measured in the top 1 / top_divisor of the evidence
    top_label: str
    recall_goal: float


DATASETS = {
    "English": Dataset("turns.jsonl", 4, "quarter", 0.80),
    "Chinese": Dataset("turns-zh.jsonl", 2, "half", 0.85),
}
SUBJECTS = """billing service, search index, mobile app, admin dashboard, email sender, image resizer, Kafka consumer,
GraphQL gateway, Terraform module, Redis cache, payment webhook, CSV importer, feature flags, PDF renderer, audit trail,
onboarding flow, recommendation job, SSO login, rate limiter, analytics pipeline, notification queue, Android build,
marketing site, inventory sync, tax calculator"""
RULE_TEMPLATES = (
    "Add a changelog entry when the {} changes.",
    "Keep the tests of the {} free of network calls.",
    "Ask the owning team to review pull requests that touch the {}.",
    "Never deploy the {} on a Friday.",
    "Log a request id with every error in the {}.",
    "Read the timeouts of the {} from configuration.",
    "Document each public function of the {}.",
    "Mention the {} in the subject of commits that change it.",
    "Do not rename files in the {} without updating its imports.",
    "Run the benchmarks before merging a change to the {}.",
    "Validate all input at the boundary of the {}.",
    "Keep the {} compatible with the previous release.",
    "Use structured metrics in the {} instead of ad hoc counters.",
    "Retry failed calls from the {} at most three times.",
    "Put fixtures for the {} in its own testdata folder.",
    "Do not store customer addresses in the {}.",
    "Check the staging dashboard after releasing the {}.",
    "Prefer small pure functions in the {}.",
    "Update the runbook when an alert for the {} is added.",
    "Remove dead code from the {} rather than commenting it out.",
)


def load_turns(file_name):
    turns = [
        json.loads(line)
        for line in (SAMPLES_DIRECTORY / "feedback" / file_name).read_text(encoding="utf-8").splitlines()
    ]
    return [turn | {"score": score_rule_likelihood(turn["text"]).score} for turn in (turns[:400] if QUICK else turns)]


def ingest_turn(vault, turn):
    """Store `turn` after the agent's preceding text, and return its id in the vault."""
    timestamp, session = datetime.fromisoformat(turn["time"]), turn["session"]
    reply = Message(f"{turn['id']}-before", session, timestamp - timedelta(seconds=1), "assistant", turn["before"])
    with vault.store.write(vault.actor) as tx:
        return tx.add_messages([reply, Message(turn["id"], session, timestamp, "user", turn["text"])])[-1]


def make_labelled_proposal(vault, turn):
    message_id = ingest_turn(vault, turn)
    return Proposal(text=turn["rule"], confidence=0.9, anchors=[(message_id, vault.get(message_id).text)])


def compute_precision_and_recall(selected_turns, turns):
    labels = [turn["label"] for turn in selected_turns if turn["label"] != "unsure"]
    positive_count = sum(turn["label"] == "lasting" for turn in turns)
    return labels.count("lasting") / max(len(labels), 1), labels.count("lasting") / max(positive_count, 1)


def select_with_cross_validation(turns):
    """Select each author's turns by the threshold with the best F0.5 on the other authors' turns."""

    def compute_f_score(threshold, training_turns):
        selected_turns = [turn for turn in training_turns if turn["score"] >= threshold]
        precision, recall = compute_precision_and_recall(selected_turns, training_turns)
        return precision * recall / (0.25 * precision + recall or 1)

    selected_turns = []
    for author in {turn["author"] for turn in turns}:
        training_turns = [turn for turn in turns if turn["author"] != author]
        threshold = max((step / 4 for step in range(21)), key=lambda value: compute_f_score(value, training_turns))
        selected_turns += [turn for turn in turns if turn["author"] == author and turn["score"] >= threshold]
    return selected_turns


def measure_development_turns():
    lines = (Path(__file__).parent / "data" / "turns.txt").read_text(encoding="utf-8").splitlines()[1:]
    for language, is_ascii in ("English", True), ("Chinese", False):
        scores = defaultdict(list)
        for line in lines:
            if line.isascii() == is_ascii:
                scores[line[0]].append(score_rule_likelihood(line[2:]).score)
        auc = mean(positive > negative for positive, negative in product(scores["+"], scores["-"]))
        false_positive_count = sum(score >= HIGH_CONFIDENCE_SCORE for score in scores["-"])
        name = f"{language}: development turns, AUC / high-confidence false positives"
        yield name, f"{auc:.0%} / {false_positive_count}", "≥ 80% / ≤ 1"


def measure_detection(language, turns):
    dataset = DATASETS[language]
    with use_temporary_home(), reverie.open() as vault:
        with vault.store.write(vault.actor):
            turns_by_id = {ingest_turn(vault, turn): turn for turn in turns}
        top_turns = [turns_by_id[evidence.id] for evidence in vault.gather(limit=len(turns) // dataset.top_divisor)]
        proposed_turns = []
        while (run := vault.dream()).status == "done":
            proposed_turns += [turns_by_id[rule.anchors[0].record] for rule in run.proposed if rule.kind == "rule"]
    _, top_recall = compute_precision_and_recall(top_turns, turns)
    name = f"{language}: lasting turns in gather's top {dataset.top_label}"
    yield name, f"{top_recall:.0%}", f"≥ {dataset.recall_goal:.0%}"
    selections = {
        "as shipped": proposed_turns,
        "threshold cross-validated by author": select_with_cross_validation(turns),
    }
    for method, selected_turns in selections.items():
        precision, recall = compute_precision_and_recall(selected_turns, turns)
        name = f"{language}: local learner's precision / recall, {method}"
        yield name, f"{precision:.0%} / {recall:.0%}", "≥ 60% / ≥ 20%"


def add_distractor_rules(vault):
    rules = [template.format(subject.strip()) for template, subject in product(RULE_TEMPLATES, SUBJECTS.split(","))]
    random.Random(0).shuffle(rules)
    with vault.store.write(vault.actor):
        for index, text in enumerate(rules):
            vault.remember(text, "rule", key=f"other {index}")
    vault.index()


def run_hook(home, session, prompt=None):
    event_name = "SessionStart" if prompt is None else "UserPromptSubmit"
    payload = {"cwd": str(home), "session_id": session, "prompt": prompt}
    handler = HookHandler(HookEvent(CLIENTS["claude-code"], event_name, payload))
    handler.handle_event()
    return handler.response.context


def measure_replay(language, turns, with_session_start):
    injected_text, first_statements, hits = {}, {}, []
    with use_temporary_home() as home, reverie.open() as vault:
        add_distractor_rules(vault)
        for turn in turns:
            session, cluster = turn["session"], turn["cluster"]
            if session not in injected_text:
                injected_text[session] = run_hook(home, session) if with_session_start else ""
            if cluster in first_statements:
                rule, first_session = first_statements[cluster]
                if first_session != session:  # the context at a session's start has no ids
                    hits.append(rule is not None and quote_text(rule.text) in injected_text[session])
            injected_text[session] += run_hook(home, session, turn["text"])
            if cluster and cluster not in first_statements:
                proposed = vault.dream([make_labelled_proposal(vault, turn)]).proposed
                first_statements[cluster] = vault.approve(proposed[0].id).memory if proposed else None, session
        all_rules_tokens = count_tokens("\n".join(f"- {rule.memory.text}" for rule in vault.rules()))
    relative_cost = mean(map(count_tokens, injected_text.values())) / all_rules_tokens
    name = f"{language}: repeats served beforehand / cost" + ("" if with_session_start else ", prompts alone")
    return name, f"{sum(hits)} of {len(hits)} / {relative_cost:.0%}", "≥ 80% / ≤ 20%" if with_session_start else ""


def measure_prompt_matching():
    with use_temporary_home() as home, reverie.open() as vault:
        add_distractor_rules(vault)
        prompts_by_id = {learn_memory(vault, rule, project=None).id: prompt for rule, prompt in CROSS_LANGUAGE_CASES}
        hit_count = sum(rule_id in run_hook(home, rule_id, prompt) for rule_id, prompt in prompts_by_id.items())
        off_topic_prompts = (SAMPLES_DIRECTORY / "cases" / "offtopic.txt").read_text(encoding="utf-8").splitlines()
        empty_rate = mean(not run_hook(home, "", prompt) for prompt in off_topic_prompts)
    yield "Rules that reach a prompt in the other language", f"{hit_count} of {len(CROSS_LANGUAGE_CASES)}", "both ways"
    yield "Off-topic prompts served nothing", f"{empty_rate:.0%}", "≥ 90%"


def measure_guard(turns):
    for autonomy in "low", "medium", "high":
        with use_temporary_home(), reverie.open() as vault:
            cases = build_invalid_proposals(vault)
            config.save_settings(autonomy=autonomy)
            refusal_count = sum(len(vault.dream([proposal]).refused) for _, proposal in cases)
        yield f"Bad proposals refused at {autonomy} autonomy", f"{refusal_count} of {len(cases)}", "all, of ≥ 60"
    with use_temporary_home(), reverie.open() as vault:
        runs = [vault.dream([make_labelled_proposal(vault, turn)], dry_run=True) for turn in turns if turn["rule"]]
    yield "Labelled rules that pass the guard", f"{sum(not run.refused for run in runs)} of {len(runs)}", "≥ 95%"


def main():
    rows = list(measure_development_turns())
    if (SAMPLES_DIRECTORY / "feedback").is_dir():
        turns_by_language = {language: load_turns(dataset.file_name) for language, dataset in DATASETS.items()}
        for language, turns in turns_by_language.items():
            rows += measure_detection(language, turns)
        for (language, turns), with_session_start in product(turns_by_language.items(), (True, False)):
            rows.append(measure_replay(language, turns, with_session_start))
        rows += measure_prompt_matching()
        rows += measure_guard([turn for turns in turns_by_language.values() for turn in turns])
    else:
        print(f"Skipped: the other measures of learning from feedback need the samples in {SAMPLES_DIRECTORY}.")
    print_table("Learning from feedback", ("Measure", "Result", "Goal"), rows)


if __name__ == "__main__":
    main()
