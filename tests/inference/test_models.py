"""Locating, converting and running models."""

import json
import math
import os
import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file

from reverie import Settings
from reverie.errors import ModelUnavailable
from reverie.inference import loader, model_cache
from reverie.inference.tokenizer import MAX_REDUCED_INPUT_CHARS, Tokenizer

RECALL_TWICE_SCRIPT = """import json, reverie
vault = reverie.open(settings=reverie.Settings(embedder="maker/tiny"))
vault.remember("kiln glaze")
problem = vault.index().problem
print(json.dumps([problem, [list(hit.why) for _ in "ab" for hit in vault.recall("kiln")]]))"""


def compute_reference_embedding(weights, ids):
    """One BERT layer with two heads, mean-pooled, without quantization."""

    def apply_dense(value, name):
        return value @ weights[f"encoder.layer.0.{name}.weight"].T + weights[f"encoder.layer.0.{name}.bias"]

    def apply_layer_norm(value, block):
        centered = value - value.mean(axis=1, keepdims=True)
        scaled = centered / centered.std(axis=1, keepdims=True)
        return scaled * weights[f"{block}.LayerNorm.weight"] + weights[f"{block}.LayerNorm.bias"]

    word, position, token_type = (
        weights[f"embeddings.{t}_embeddings.weight"] for t in ("word", "position", "token_type")
    )
    hidden = apply_layer_norm(word[ids] + position[: len(ids)] + token_type[0], "embeddings")
    projections = (
        np.split(apply_dense(hidden, f"attention.self.{part}"), 2, axis=1) for part in ("query", "key", "value")
    )
    heads = []
    for query, key, value in zip(*projections, strict=True):
        attention = np.exp(query @ key.T / math.sqrt(query.shape[1]))
        heads.append(attention / attention.sum(axis=1, keepdims=True) @ value)
    hidden = apply_layer_norm(
        apply_dense(np.hstack(heads), "attention.output.dense") + hidden, "encoder.layer.0.attention.output"
    )
    intermediate = apply_dense(hidden, "intermediate.dense")
    intermediate *= (1 + np.vectorize(math.erf)(intermediate / math.sqrt(2))) / 2
    pooled = apply_layer_norm(apply_dense(intermediate, "output.dense") + hidden, "encoder.layer.0.output").mean(axis=0)
    return pooled / np.linalg.norm(pooled)


def test_converted_model_matches_reference_implementation(make_tiny_model):
    model_directory = make_tiny_model()
    vectors = loader.load_embedder(Settings(embedder=str(model_directory))).embed(
        ["kiln glaze wheel", "glaze", "wheel wheel kiln"]
    )
    expected = map(
        partial(compute_reference_embedding, load_file(model_directory / "model.safetensors")),
        [[1, 3, 4, 5, 2], [1, 4, 2], [1, 5, 5, 3, 2]],
    )
    assert vectors == pytest.approx(np.array(list(expected)), abs=0.02)


@pytest.mark.parametrize("file", model_cache.REQUIRED_FILES)
@pytest.mark.parametrize("content", [None, "{}", "nonsense"])
def test_load_embedder_with_missing_or_corrupt_file_raises(make_tiny_model, file, content):
    model_directory = make_tiny_model()
    (model_directory / file).unlink()
    if content:
        (model_directory / file).write_text(content, encoding="utf-8")
    with pytest.raises(ModelUnavailable, match=re.escape(str(model_directory))):
        loader.load_embedder(Settings(embedder=str(model_directory)))


def test_load_cross_encoder_with_embedding_model_raises(make_tiny_model):
    with pytest.raises(ModelUnavailable, match="reranker"):
        loader.load_cross_encoder(Settings(reranker=str(make_tiny_model())))


@pytest.fixture(scope="module")
def full_tokenizer():
    return Tokenizer(model_cache.get_converted_directory(Settings().embedder), 192)


@given(st.text(st.characters(exclude_categories=[])) | st.text("ab ,好的ＡＢ…\n\u200b\u0301～é🎉<s>"))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
def test_reduced_tokenizer_matches_full_tokenizer(embedder, full_tokenizer, text):
    texts = [text, (text, "Tokenizers 分词 are fun")]
    expected = full_tokenizer.encode([*texts, "x" * MAX_REDUCED_INPUT_CHARS])[:2]
    assert Tokenizer(model_cache.get_converted_directory(Settings().embedder), 192).encode(texts) == expected


@pytest.fixture
def recall_twice(home):
    """Run a new process, with empty caches, against a hub that answers every request with HTTP 503."""
    requests = []

    class UnavailableHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(503)

    def run_script():
        process = subprocess.run(
            [sys.executable, "-c", RECALL_TWICE_SCRIPT], env=env, capture_output=True, text=True, check=True
        )
        return *json.loads(process.stdout), process.stderr, requests

    with HTTPServer(("127.0.0.1", 0), UnavailableHandler) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"REVERIE_CACHE": str(home / "cache"), "HF_HUB_CACHE": str(home / "hub"), "NO_PROXY": "127.0.0.1"}
        env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.server_port}"
        yield run_script
        hub.shutdown()


def test_recall_with_unavailable_hub_uses_keywords_and_warns_once(recall_twice):
    problem, channel_lists, stderr, requests = recall_twice()
    assert "maker/tiny" in problem
    assert [("keywords" in channels, "meaning" in channels) for channels in channel_lists] == [(True, False)] * 2
    assert stderr.count(problem) == 1
    assert len(requests) == 1


def test_load_embedder_from_hub_cache_makes_no_request(recall_twice, make_tiny_model, home):
    repository_directory = home / "hub" / "models--maker--tiny"
    shutil.copytree(make_tiny_model(), repository_directory / "snapshots" / ("a" * 40))
    (repository_directory / "refs").mkdir()
    (repository_directory / "refs" / "main").write_text("a" * 40, encoding="utf-8")
    problem, channel_lists, _, requests = recall_twice()
    assert problem is None
    assert len(channel_lists) == 2
    assert requests == []
    assert (repository_directory / "snapshots" / ("a" * 40) / "model.safetensors").exists()


@pytest.mark.parametrize("exists", [True, False])
def test_load_local_model_without_files_leaves_cache_untouched(home, monkeypatch, exists):
    monkeypatch.setenv("REVERIE_CACHE", str(home / "cache"))
    with pytest.raises(ModelUnavailable, match=r"has no config\.json"):
        loader.load_embedder(Settings(embedder=str(home if exists else home / "missing")))
    assert not (home / "cache").exists()
