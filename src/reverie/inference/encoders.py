"""Run a converted model on onnxruntime."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reverie.errors import ModelUnavailable
from reverie.inference.tokenizer import Encoding, TextOrPair, Tokenizer

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # effective only before the import

import onnxruntime

FloatArray = NDArray[np.float32]

MAX_TOKENS = 192
_MAX_INPUT_CHARS = 16 * MAX_TOKENS  # later characters would be truncated anyway, so they are not tokenized
_TOKENS_PER_BATCH = 384
_THREAD_COUNT = min(8, os.cpu_count() or 1)


class Transformer:
    def __init__(self, directory: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # batches run in parallel instead, so no thread busy-waits
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # already fused
        options.log_severity_level = 3
        try:
            manifest = json.loads((directory / "model.json").read_text(encoding="utf-8"))
            self._word_table, self._word_scales, self._position_table, self._type_table = (
                np.asarray(np.load(directory / f"{file_stem}.npy", mmap_mode="r"))
                for file_stem in ("words", "scales", "positions", "types")
            )
            self._session = onnxruntime.InferenceSession(directory / "graph.onnx", options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's exceptions have no narrower common base
            raise ModelUnavailable(
                f"The model in {directory} is corrupt; delete that directory to download it again."
            ) from error
        self.fingerprint: str = manifest["fingerprint"]
        self.is_cross_encoder: bool = manifest["scores"]
        self.dimension: int = self._word_table.shape[1]
        self._tokenizer = Tokenizer(directory, min(MAX_TOKENS, len(self._position_table)))

    def run_inference(self, texts: Sequence[TextOrPair]) -> FloatArray:
        """Return one output row for each text. A batch has texts of one token count, so it needs no padding."""
        encodings = self._tokenizer.encode(texts)
        indices_by_length = defaultdict(list)
        for index, (token_ids, _) in enumerate(encodings):
            indices_by_length[len(token_ids)].append(index)
        batches = [
            indices[start : start + _TOKENS_PER_BATCH // length]
            for length, indices in indices_by_length.items()
            for start in range(0, len(indices), _TOKENS_PER_BATCH // length)
        ]
        if len(batches) == 1:
            return self._run_batch(encodings)
        with ThreadPoolExecutor(_THREAD_COUNT) as executor:
            outputs = list(executor.map(lambda batch: self._run_batch([encodings[index] for index in batch]), batches))
        return np.concatenate(outputs)[np.argsort(np.concatenate(batches))]

    def _run_batch(self, batch: list[Encoding]) -> FloatArray:
        token_ids, type_ids = np.array(batch).transpose(1, 0, 2)
        embeddings = (
            self._word_table[token_ids] * self._word_scales[token_ids][..., None]
            + self._position_table[: token_ids.shape[1]]
            + self._type_table[type_ids.clip(max=len(self._type_table) - 1)]
        )
        output: FloatArray = self._session.run(None, {"embedded": embeddings})[0]
        return output


class Embedder:
    def __init__(self, transformer: Transformer) -> None:
        if transformer.is_cross_encoder:
            raise ModelUnavailable(
                "The setting embedder must name an embedding model, not a cross-encoder; "
                "change it with `reverie config`."
            )
        self._transformer = transformer
        self.fingerprint = transformer.fingerprint  # only vectors with the same fingerprint are comparable
        self.dimension = transformer.dimension

    def embed(self, texts: Sequence[str]) -> FloatArray:
        """Return a normalized vector for each text, computed from its first MAX_TOKENS tokens."""
        if not texts:
            return np.empty((0, self.dimension), np.float32)
        vectors = self._transformer.run_inference([text[:_MAX_INPUT_CHARS] for text in texts])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
        return vectors


class CrossEncoder:
    def __init__(self, transformer: Transformer) -> None:
        if not transformer.is_cross_encoder:
            raise ModelUnavailable(
                "The setting reranker must name a cross-encoder, not an embedding model; "
                "change it with `reverie config`."
            )
        self._transformer = transformer

    def score_texts(self, query: str, texts: Sequence[str]) -> FloatArray:
        """Return, for each text, the logit that it answers `query`."""
        if not texts:
            return np.empty(0, np.float32)
        pairs = [(query[:_MAX_INPUT_CHARS], text[:_MAX_INPUT_CHARS]) for text in texts]
        return self._transformer.run_inference(pairs)[:, -1]
