"""Engines that run a checkpoint's weights in torch, ONNX Runtime or OpenVINO."""

import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from llvmlite.binding import get_host_cpu_features

from starcast.model.checkpoint import Checkpoint
from starcast.model.engines import ShareArray
from starcast.model.engines.batching import PADDED_CHUNK_CHARS, iter_sorted_batches
from starcast.model.text.tokens import Tokens
from starcast.model.types import Float32Array, Int64Array

if TYPE_CHECKING:
    from starcast.model.network import Network

PRECISIONS = {
    "torch": ("float32", "bf16"),
    "ONNX Runtime": ("float32", "int8"),
    "OpenVINO": ("f32", "bf16"),
}
CHECKPOINT_FILENAME = "checkpoint.safetensors"
# These variables make numba compile for a CPU that has AVX2 but no VNNI.
NUMBA_AVX2_ENVIRONMENT = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
# Maps padded ids to logits. The second input is the lengths for the LSTM, and the mask for BERT.
ForwardFunction = Callable[[Int64Array, Int64Array], Float32Array]


@dataclass(frozen=True)
class RuntimeConfig:
    runtime: str
    precision: str
    stream_count: int = 1  # The number of concurrent batches.
    thread_count: int = 1  # For each stream.
    batch_tokens: int = 2048  # The maximum for a batch, including padding.

    def __str__(self) -> str:
        return f"{self.runtime} {self.precision}"

    def format_settings(self) -> str:
        return (
            f"stream_count={self.stream_count}, thread_count={self.thread_count}, "
            f"batch_tokens={self.batch_tokens}"
        )


class RuntimeEngine:
    """An `Engine` that runs length-sorted batches on the output of `export_checkpoint`."""

    device = "cpu"
    chunk_chars = PADDED_CHUNK_CHARS
    max_concurrency = 1

    def __init__(self, config: RuntimeConfig, export_directory: Path, output_count: int) -> None:
        self.name = str(config)
        self._batch_tokens = config.batch_tokens
        self._output_count = output_count
        self._forward = _load_runtime(config, export_directory)
        self._map_batches: Callable[..., Any] = (
            ThreadPoolExecutor(config.stream_count).map if config.stream_count > 1 else map
        )

    def compute_logits(self, tokens: Tokens) -> Float32Array:
        lengths = tokens.lengths
        if len(tokens) == 1 and len(tokens.ids):
            return self._forward(tokens.ids[:, None].astype(np.int64), lengths)
        logits = np.zeros((len(tokens), self._output_count), np.float32)

        def run_batch(rows: Int64Array) -> None:
            steps = np.minimum(np.arange(lengths[rows[0]])[:, None], lengths[rows] - 1)
            ids = tokens.ids[tokens.offsets[rows] + steps].astype(np.int64)
            logits[rows] = self._forward(ids, lengths[rows])

        batches = iter_sorted_batches(lengths, self._batch_tokens, max_padding=2)
        list(self._map_batches(run_batch, batches))
        return logits

    def share_arrays(self, share: ShareArray) -> None:
        """The runtime owns the weights, so there is nothing to share."""


def export_checkpoint(checkpoint_path: Path, parent_directory: Path) -> Path:
    """Convert a checkpoint to each runtime's format, once. Return the output directory."""
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic

    checkpoint = Checkpoint.load(checkpoint_path)
    export_directory = parent_directory / checkpoint.id
    if export_directory.exists():
        return export_directory
    export_directory.mkdir()
    checkpoint.save(export_directory / CHECKPOINT_FILENAME)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            load_network(checkpoint_path),
            (torch.ones(3, 2, dtype=torch.long), torch.tensor([3, 2])),
            export_directory / "float32.onnx",
            input_names=["ids", "lengths"],
            dynamic_axes={"ids": {0: "step", 1: "text"}, "lengths": {0: "text"}},
            dynamo=False,
        )
    quantize_dynamic(
        export_directory / "float32.onnx",
        export_directory / "int8.onnx",
        ["LSTM"],
        weight_type=QuantType.QInt8,
        reduce_range=needs_reduced_range(),
    )
    return export_directory


def has_vnni() -> bool:
    features = get_host_cpu_features()
    return bool(features.get("avx512vnni") or features.get("avxvnni"))


def needs_reduced_range() -> bool:
    """Without VNNI, x86 sums int8 products in 16 bits, so ONNX Runtime needs 7-bit weights."""
    return "avx2" in get_host_cpu_features() and not has_vnni()


def load_network(checkpoint_path: Path) -> Network:
    from starcast.model.network import Network

    checkpoint = Checkpoint.load(checkpoint_path)
    return Network.from_weights(checkpoint.metadata.shape, checkpoint.weights).eval()


def _load_runtime(config: RuntimeConfig, export_directory: Path) -> ForwardFunction:
    if config.runtime == "ONNX Runtime":
        return load_onnx_model(export_directory / f"{config.precision}.onnx", config)
    if config.runtime == "OpenVINO":
        return load_openvino_model(export_directory / "float32.onnx", config)
    network = load_network(export_directory / CHECKPOINT_FILENAME)
    return wrap_torch_module(network.bfloat16() if config.precision == "bf16" else network, config)


def wrap_torch_module(
    module: Callable[..., Any], config: RuntimeConfig, device: str = "cpu"
) -> ForwardFunction:
    import torch

    @torch.inference_mode()
    def compute_logits(*inputs: Int64Array) -> Float32Array:
        if torch.get_num_threads() != config.thread_count:
            torch.set_num_threads(config.thread_count)
        logits = module(*(torch.from_numpy(array).to(device) for array in inputs))
        return cast(Float32Array, logits.float().cpu().numpy())

    return compute_logits


def load_onnx_model(model_path: Path, config: RuntimeConfig) -> ForwardFunction:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = config.thread_count
    options.log_severity_level = 3  # Errors only.
    session = onnxruntime.InferenceSession(model_path, options)
    input_names = [node.name for node in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(input_names, inputs, strict=True)))[0]


def load_openvino_model(model_path: Path, config: RuntimeConfig) -> ForwardFunction:
    import openvino

    options = {
        "NUM_STREAMS": str(config.stream_count),
        "INFERENCE_NUM_THREADS": str(config.stream_count * config.thread_count),
        "ENABLE_CPU_PINNING": "NO",
    }
    if config.precision != "int8":  # Between int8 layers, OpenVINO selects the fastest float type.
        options["INFERENCE_PRECISION_HINT"] = config.precision
    compiled_model = openvino.Core().compile_model(model_path, "CPU", options)
    thread_state = threading.local()

    def compute_logits(*inputs: Int64Array) -> Float32Array:
        if not hasattr(thread_state, "request"):
            thread_state.request = compiled_model.create_infer_request()
        return cast(Float32Array, thread_state.request.infer(list(inputs))[0])

    return compute_logits
