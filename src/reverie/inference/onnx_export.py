"""Convert a BERT or RoBERTa checkpoint in safetensors to an int8 graph of onnxruntime's fused operators.

The word embedding table stays outside the graph. It is most of a multilingual model, and as a memory-mapped file it
loads only the rows that are read. The graph takes no attention mask, because each batch has texts of one length.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors import SafetensorError, safe_open

from reverie.errors import ModelUnavailable
from reverie.inference.tokenizer import save_tokenizer

_FUSED_OPERATOR_DOMAIN = "com.microsoft"
_MAX_QUANTIZED_EMBEDDING = 127
_MAX_QUANTIZED_WEIGHT = 63  # seven bits, since AVX2's byte products saturate at eight


def convert_model(name: str, source_directory: Path, pooling_path: Path, output_directory: Path) -> None:
    """Raises ModelUnavailable for an unsupported or corrupt checkpoint. `pooling_path` need not exist."""
    try:
        _write_converted_files(source_directory, pooling_path, output_directory)
    except (KeyError, ValueError, TypeError, SafetensorError) as error:
        raise ModelUnavailable(
            f"The model {name} is not a supported BERT or RoBERTa encoder ({error}); "
            "choose another with `reverie config`."
        ) from error


def _write_converted_files(source_directory: Path, pooling_path: Path, output_directory: Path) -> None:
    model_config = json.loads((source_directory / "config.json").read_text(encoding="utf-8"))
    model_type = model_config["model_type"]
    if model_type not in ("bert", "roberta", "xlm-roberta") or model_config["hidden_act"] != "gelu":
        raise ValueError(f"model_type is {model_type} and hidden_act is {model_config['hidden_act']}")
    with safe_open(source_directory / "model.safetensors", "np") as file:
        weights = {
            key.removeprefix("bert.").removeprefix("roberta."): file.get_tensor(key) for key in file.offset_keys()
        }

    word_table, word_scales = _quantize_rows(weights["embeddings.word_embeddings.weight"], _MAX_QUANTIZED_EMBEDDING)
    position_table = weights["embeddings.position_embeddings.weight"]
    if model_type != "bert":
        position_table = position_table[model_config["pad_token_id"] + 1 :]
    type_table = weights["embeddings.token_type_embeddings.weight"]
    np.save(output_directory / "words", word_table)
    for file_stem, table in {"scales": word_scales, "positions": position_table, "types": type_table}.items():
        np.save(output_directory / file_stem, table.astype(np.float32))

    graph = _GraphBuilder(weights, model_config)
    is_cross_encoder = any(key.startswith("classifier.") for key in weights)
    pooling = json.loads(pooling_path.read_text(encoding="utf-8")) if pooling_path.is_file() else {}
    if is_cross_encoder:
        output = graph.add_classifier(graph.add_encoder(first_token_only=True))
    elif pooling.get("pooling_mode_cls_token"):
        output = graph.add_cls_pooling(graph.add_encoder(first_token_only=True))
    else:
        output = graph.add_node("ReduceMean", graph.add_encoder(first_token_only=False), axes=[1], keepdims=0)
    serialized_graph = graph.build_model(output).SerializeToString()
    (output_directory / "graph.onnx").write_bytes(serialized_graph)
    save_tokenizer(source_directory / "tokenizer.json", output_directory)

    digest = hashlib.sha256(serialized_graph)
    digest.update(word_table.data)
    manifest = {"fingerprint": digest.hexdigest()[:16], "scores": is_cross_encoder}
    (output_directory / "model.json").write_text(json.dumps(manifest), encoding="utf-8")


def _quantize_rows(matrix: NDArray[Any], max_magnitude: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return the symmetrically quantized matrix and the scale of each row."""
    scales = np.maximum(np.maximum(matrix.max(axis=1), -matrix.min(axis=1)).astype(np.float32), 1e-9) / max_magnitude
    scaled = matrix / scales[:, None]
    return np.rint(scaled, out=scaled).astype(np.int8), scales


class _GraphBuilder:
    """Each `add_*` method returns the name of its output tensor.

    The serialized graph is hashed into the fingerprint that vaults store, so tensor names and order must not change.
    """

    def __init__(self, weights: dict[str, NDArray[Any]], model_config: dict[str, Any]) -> None:
        self.weights, self.model_config = weights, model_config
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_encoder(self, *, first_token_only: bool) -> str:
        """With `first_token_only`, the last layer computes only the token that CLS pooling reads."""
        hidden = self.add_layer_norm("embedded", "embeddings.LayerNorm")
        head_count = self.model_config["num_attention_heads"]
        layers = [f"encoder.layer.{index}" for index in range(self.model_config["num_hidden_layers"])]
        for layer in layers:
            sources = dict.fromkeys(("query", "key", "value"), hidden)
            if first_token_only and layer == layers[-1]:
                first_index = self.add_constant(np.array([0], np.int64))
                hidden = sources["query"] = self.add_node("Gather", hidden, first_index, axis=1)
            inputs = [self.add_dense(source, f"{layer}.attention.self.{name}") for name, source in sources.items()]
            attention = self.add_node(
                "MultiHeadAttention", *inputs, domain=_FUSED_OPERATOR_DOMAIN, num_heads=head_count
            )
            hidden = self.add_residual_block(attention, hidden, f"{layer}.attention.output")
            intermediate = self.add_dense(hidden, f"{layer}.intermediate.dense")
            activation = self.add_node("Gelu", intermediate, domain=_FUSED_OPERATOR_DOMAIN)
            hidden = self.add_residual_block(activation, hidden, f"{layer}.output")
        return hidden

    def add_classifier(self, hidden: str) -> str:
        is_roberta = "classifier.out_proj.weight" in self.weights
        pooler, head = ("classifier.dense", "classifier.out_proj") if is_roberta else ("pooler.dense", "classifier")
        projection = self.add_node("Gemm", self.add_cls_pooling(hidden), *self.add_parameters(pooler), transB=1)
        return self.add_node("Gemm", self.add_node("Tanh", projection), *self.add_parameters(head), transB=1)

    def add_cls_pooling(self, hidden: str) -> str:
        return self.add_node("Gather", hidden, self.add_constant(np.array(0, np.int64)), axis=1)

    def add_residual_block(self, tensor: str, residual: str, block: str) -> str:
        # Several times as fast on a CPU as the fused SkipLayerNormalization.
        total = self.add_node("Add", self.add_dense(tensor, f"{block}.dense"), residual)
        return self.add_layer_norm(total, f"{block}.LayerNorm")

    def add_layer_norm(self, tensor: str, layer: str) -> str:
        epsilon = self.model_config["layer_norm_eps"]
        return self.add_node("LayerNormalization", tensor, *self.add_parameters(layer), epsilon=epsilon)

    def add_dense(self, tensor: str, layer: str) -> str:
        matrix, scales = _quantize_rows(self.weights[f"{layer}.weight"], _MAX_QUANTIZED_WEIGHT)
        bias = self.add_constant(self.weights[f"{layer}.bias"].astype(np.float32))
        inputs = tensor, self.add_constant(matrix.T), self.add_constant(scales), "", bias
        return self.add_node("DynamicQuantizeMatMul", *inputs, domain=_FUSED_OPERATOR_DOMAIN)

    def add_parameters(self, layer: str) -> list[str]:
        return [self.add_constant(self.weights[f"{layer}.{name}"].astype(np.float32)) for name in ("weight", "bias")]

    def add_constant(self, value: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [f"node{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def build_model(self, output: str) -> onnx.ModelProto:
        shape = ["texts", "tokens", self.model_config["hidden_size"]]
        inputs = [helper.make_tensor_value_info("embedded", TensorProto.FLOAT, shape)]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "encoder", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_FUSED_OPERATOR_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)
