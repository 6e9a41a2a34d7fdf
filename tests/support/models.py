"""Model fixtures, which the conftest files of tests/inference and tests/retrieval import."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from reverie import Settings
from reverie.errors import ModelUnavailable
from reverie.inference import loader, model_cache


@pytest.fixture
def embedder():
    try:
        return loader.load_embedder(Settings())
    except ModelUnavailable as error:
        pytest.skip(f"needs the embedding model: {error}")


@pytest.fixture
def make_tiny_model(home, monkeypatch):
    """A factory for the directory of a one-layer BERT with random weights. Its converted files go to `home`."""
    get_shared_directory = model_cache.get_converted_directory

    def get_converted_directory(name):
        directory = get_shared_directory(name)
        return home / directory.name if name.startswith(str(home)) else directory

    def make_model(dimension=32):
        directory, rng = home / "tiny", np.random.default_rng(0)
        directory.mkdir(exist_ok=True)
        layer = "encoder.layer.0"
        dense_layers = [f"attention.self.{name}" for name in ("query", "key", "value")]
        dense_layers += ["attention.output.dense", "intermediate.dense", "output.dense"]
        tables = "word", "position", "token_type"
        shapes = {f"embeddings.{table}_embeddings.weight": (64, dimension) for table in tables}
        shapes |= {f"{layer}.{name}.weight": (dimension, dimension) for name in dense_layers}
        shapes |= {f"{layer}.{name}.bias": (dimension,) for name in dense_layers}
        for block in "embeddings", f"{layer}.attention.output", f"{layer}.output":
            shapes |= {f"{block}.LayerNorm.{name}": (dimension,) for name in ("weight", "bias")}
        weights = {name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
        save_file(weights, directory / "model.safetensors")
        model_config = {
            "model_type": "bert",
            "hidden_act": "gelu",
            "hidden_size": dimension,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "layer_norm_eps": 1e-12,
        }
        (directory / "config.json").write_text(json.dumps(model_config), "utf-8")
        tokens = ["[UNK]", "[CLS]", "[SEP]", "kiln", "glaze", "wheel"]
        tokenizer = Tokenizer(models.WordPiece({token: id for id, token in enumerate(tokens)}, unk_token="[UNK]"))
        tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
        tokenizer.post_processor = processors.TemplateProcessing([{"ids": [1]}, {"seq": "A"}, {"ids": [2]}])
        tokenizer.save(directory / "tokenizer.json")
        return directory

    monkeypatch.setattr(model_cache, "get_converted_directory", get_converted_directory)
    return make_model
