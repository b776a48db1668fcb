"""BERT's network, and its conversion for ONNX Runtime and OpenVINO."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification

from benchmarks.runtimes import needs_reduced_range

MODEL_ID = "nlptown/bert-base-multilingual-uncased-sentiment"
OPENVINO_FILENAME = "model.xml"
_HEAD_COUNT = 12
_HEAD_SIZE = 64
_HIDDEN_SIZE = _HEAD_COUNT * _HEAD_SIZE


class BertClassifier(nn.Module):
    """Computes the pretrained model's logits with 8% fewer operations.

    The classifier reads only the first token, so the last layer computes only that token.
    ONNX Runtime's optimizer fuses attention only in the form that `eager_attention` selects.
    """

    def __init__(self, eager_attention: bool = False) -> None:
        super().__init__()
        self.pretrained = AutoModelForSequenceClassification.from_pretrained(MODEL_ID)
        self._eager_attention = eager_attention
        self.eval().requires_grad_(False)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Both inputs are (text, token). `mask` is 0 for padding and 1 elsewhere."""
        bert = self.pretrained.bert
        tables = bert.embeddings
        positions = tables.position_embeddings.weight + tables.token_type_embeddings.weight[0]
        states = tables.LayerNorm(tables.word_embeddings(ids) + positions[: ids.shape[1]])
        bias = (1.0 - mask.unsqueeze(1).unsqueeze(2).to(states.dtype)) * -10_000.0
        for layer in bert.encoder.layer:
            query_states = states[:, :1] if layer is bert.encoder.layer[-1] else states
            context = self._compute_attention(layer.attention.self, query_states, states, bias)
            states = layer.feed_forward_chunk(layer.attention.output(context, query_states))
        logits: Tensor = self.pretrained.classifier(bert.pooler(states))
        return logits

    def _compute_attention(
        self, attention: Any, query_states: Tensor, states: Tensor, bias: Tensor
    ) -> Tensor:
        projections = attention.query(query_states), attention.key(states), attention.value(states)
        query, key, value = (
            projection.view(*projection.shape[:-1], _HEAD_COUNT, _HEAD_SIZE).transpose(1, 2)
            for projection in projections
        )
        context: Tensor
        if self._eager_attention:
            scores = query @ key.transpose(2, 3) / _HEAD_SIZE**0.5 + bias
            context = scores.softmax(dim=-1) @ value
        else:
            context = nn.functional.scaled_dot_product_attention(query, key, value, bias)
        context = context.transpose(1, 2)
        return context.reshape(*context.shape[:-2], _HIDDEN_SIZE)


def export_onnx(output_directory: Path) -> None:
    """Fuse attention, layer norms and GELU, then write `int8.onnx` with per-channel scales."""
    from onnx import TensorProto
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    input_names = ["ids", "mask"]
    float_path = output_directory / "float32.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            BertClassifier(eager_attention=True),
            _build_example_inputs(),
            float_path,
            input_names=input_names,
            dynamic_axes={name: {0: "text", 1: "token"} for name in input_names},
            opset_version=17,
            dynamo=False,
        )
    fused_model = optimize_model(str(float_path), "bert", _HEAD_COUNT, _HIDDEN_SIZE, opt_level=0)
    assert fused_model.get_fused_operator_statistics()["Attention"], "attention was not fused"
    fused_model.save_model_to_file(str(float_path))
    quantize_dynamic(
        float_path,
        output_directory / "int8.onnx",
        ["MatMul", "Attention"],
        per_channel=True,
        reduce_range=needs_reduced_range(),
        extra_options={"DefaultTensorType": TensorProto.FLOAT},
    )
    float_path.unlink()


def export_openvino(output_directory: Path) -> None:
    import openvino

    classifier = BertClassifier()
    inputs = _build_example_inputs()
    torch.testing.assert_close(classifier(*inputs), classifier.pretrained(*inputs).logits)
    dynamic_shapes = [(torch.export.Dim.AUTO,) * 2] * len(inputs)
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(classifier, inputs, dynamic_shapes=dynamic_shapes)
        model = openvino.convert_model(program)
    openvino.save_model(model, output_directory / OPENVINO_FILENAME, compress_to_fp16=False)


def quantize_openvino(
    float_directory: Path, calibration_ids: list[list[int]], output_directory: Path
) -> None:
    """Apply NNCF's preset for transformers: SmoothQuant, then static int8 quantization."""
    import nncf
    import openvino

    inputs = [(np.array([ids]), np.ones((1, len(ids)), np.int64)) for ids in calibration_ids]
    model = nncf.quantize(
        openvino.Core().read_model(float_directory / OPENVINO_FILENAME),
        nncf.Dataset(inputs),
        subset_size=len(inputs),
        model_type=nncf.ModelType.TRANSFORMER,
    )
    openvino.save_model(model, output_directory / OPENVINO_FILENAME, compress_to_fp16=False)


def _build_example_inputs() -> tuple[Tensor, Tensor]:
    """Return the ids and the mask of two texts, one of them padded."""
    ids = torch.arange(1000, 1024).view(2, 12)
    return ids, (ids < 1020).long()
