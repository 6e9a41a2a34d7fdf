"""Cross-validated retrieval quality: `python -m benchmarks.recall [DIRECTORY] [--deep-stride=N] [--ablation]`.

The ranker and the relevance threshold (the floor) are fitted five times, each time without a fifth of the cases and one
of the histories. Every question then goes through `search_vault` with the weights that were fitted without its case.

A suite's question requests 50 hits without the floor, and a history's requests 5 with it. The floor is measured by the
recall that it costs, and by the share of off-topic prompts (cases/offtopic.txt beside DIRECTORY) that get no hit.
`--deep-stride` asks only every Nth question in deep mode, but all of the histories' own. `--ablation` also disables
each channel in turn.

The first run embeds every message, which takes about an hour; later runs reuse those vaults.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from benchmarks import histories, suites
from benchmarks.common import print_table, use_temporary_home
from benchmarks.suites import Case, Question
from reverie import Vault
from reverie.retrieval import scoring
from reverie.retrieval.request import CHANNELS, SearchRequest
from reverie.retrieval.search import search_vault
from training.ranker_examples import FOLD_COUNT, collect_examples
from training.train_ranker import write_weights

MetricsByRun = dict[str, list[dict[str, float]]]

DEEP_STRIDE = int(next((text.partition("=")[2] for text in sys.argv if text.startswith("--deep-stride=")), 1))
ABLATED_CHANNELS = CHANNELS if "--ablation" in sys.argv else ()
THRESHOLD_MODES = "fast", "default"
DEEP_RUNS = "default, on deep's questions", "deep"
HISTORY_HIT_LIMIT = 5
GOALS = {
    (suites.HISTORY_SUITES[0], "session any@5"): ".68 / .84 / .88",
    (suites.HISTORY_SUITES[1], "session any@5"): "",
    ("longmemeval", "session all@5"): ".90 / .96 / .97",
    ("longmemeval", "message recall@10"): "",
    ("locomo", "message recall@10"): ".83 / .87 / .89",
    ("lifebench", "session recall@10"): ".60 / .68 / .70",
}


@contextmanager
def use_weights(path: Path) -> Iterator[None]:
    with patch.object(scoring, "WEIGHTS_PATH", path):
        scoring.load_weights.cache_clear()
        scoring.load_ranker.cache_clear()
        yield


def generate_cases(suite_paths: list[Path]) -> Iterator[tuple[str, int, Vault, Case]]:
    """Yield a suite's name, a case's index, its open vault and the case."""
    for index, project in enumerate(histories.list_projects()):
        with suites.open_history_vault(project) as (vault, case_by_suite):
            yield from ((suite, index, vault, case) for suite, case in case_by_suite.items())
    for path in suite_paths:
        for index, case in enumerate(suites.read_cases(path)):
            with suites.open_case_vault(case) as vault:
                yield suites.get_suite_name(path), index, vault, case


def evaluate_question(vault: Vault, question: Question, **options: object) -> dict[str, float]:
    exchange_by_ref = question.get("exchange_by_ref", {})
    defaults = {"limit": HISTORY_HIT_LIMIT if exchange_by_ref else suites.HIT_LIMIT, "floor": bool(exchange_by_ref)}
    request = SearchRequest(question["text"], None, now=suites.get_reference_time(question), **defaults | options)
    hits = search_vault(vault.store, vault.settings, request)
    ids = [(hit.ref, exchange_by_ref.get(hit.ref, hit.ref) if exchange_by_ref else hit.record.session) for hit in hits]
    return suites.compute_metrics(question, ids)


def evaluate_case(vault: Vault, case: Case, deep_stride: int, metrics_by_run: MetricsByRun) -> None:
    for question in case["questions"]:
        for mode in THRESHOLD_MODES:
            for floor in False, True:
                metrics_by_run[f"{mode}, {floor=}"].append(evaluate_question(vault, question, mode=mode, floor=floor))
            metrics_by_run[mode].append(metrics_by_run[f"{mode}, floor={'exchange_by_ref' in question}"][-1])
        if not len(metrics_by_run["default"]) % deep_stride:
            metrics_by_run[DEEP_RUNS[0]].append(metrics_by_run["default"][-1])
            metrics_by_run["deep"].append(evaluate_question(vault, question, mode="deep"))
        for channel in ABLATED_CHANNELS:
            channels = set(CHANNELS) - {channel}
            metrics_by_run[f"no {channel}"].append(evaluate_question(vault, question, enabled_channels=channels))


def print_results(metrics_by_suite: dict[str, MetricsByRun]) -> None:
    quality_runs = [*THRESHOLD_MODES, *DEEP_RUNS, *(f"no {channel}" for channel in ABLATED_CHANNELS)]
    quality_rows, threshold_rows = [], []
    for suite, metrics_by_run in metrics_by_suite.items():
        means = {run: suites.average_metrics(metrics) for run, metrics in metrics_by_run.items()}
        metric_names = [metric for name, metric in GOALS if name == suite] or ["session recall@10"]
        for metric in metric_names:
            values = (f"{means[run][metric]:.3f}" if run in means else "" for run in quality_runs)
            quality_rows.append(
                [suite, metric, len(metrics_by_run["default"]), *values, GOALS.get((suite, metric), "")]
            )
        for mode in THRESHOLD_MODES:
            loss = means[f"{mode}, floor=False"][metric_names[0]] - means[f"{mode}, floor=True"][metric_names[0]]
            threshold_rows.append([suite, mode, f"{loss:.3f}", f"{means[f'{mode}, off topic']['rejected']:.0%}"])
    print_table("Recall, cross-validated", ["Suite", "Metric", "Questions", *quality_runs, "Goal"], quality_rows)
    print_table("Recall: the floor", ["Suite", "Mode", "Recall lost", "Off-topic prompts with no hit"], threshold_rows)


def main() -> None:
    suite_paths = suites.list_suite_paths()
    prompts_path = suite_paths[0].parents[1] / "cases" / "offtopic.txt"
    prompts = suites.read_data_lines(prompts_path if prompts_path.exists() else suites.DATA_DIRECTORY / "unrelated.txt")
    metrics_by_suite: dict[str, MetricsByRun] = defaultdict(lambda: defaultdict(list))
    with use_temporary_home() as home:
        examples_by_mode = collect_examples(suite_paths)
        for fold in range(FOLD_COUNT):
            write_weights(examples_by_mode, home / f"{fold}.json", held_out_fold=fold)
        for suite, index, vault, case in generate_cases(suite_paths):
            with use_weights(home / f"{index % FOLD_COUNT}.json"):
                deep_stride = 1 if suite == suites.HISTORY_SUITES[0] else DEEP_STRIDE
                evaluate_case(vault, case, deep_stride, metrics_by_suite[suite])
                for mode in THRESHOLD_MODES if index < FOLD_COUNT else ():
                    metrics_by_suite[suite][f"{mode}, off topic"] += [
                        {"rejected": not vault.recall(prompt, mode=mode, all_scopes=True)} for prompt in prompts
                    ]
    print_results(metrics_by_suite)


if __name__ == "__main__":
    main()
