"""BERT from texts to logits, in torch, ONNX Runtime or OpenVINO."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from benchmarks import runtimes
from benchmarks.baseline_models import BaselineModel, bert_network, build_cached_directory
from benchmarks.runtimes import ForwardFunction, RuntimeConfig
from benchmarks.workload import Workload
from starcast.model.config import NUM_CLASSES
from starcast.model.engines.batching import iter_sorted_batches
from starcast.model.types import Float32Array, Int64Array

_MAX_TOKENS = 512
_MAX_PADDING = 1.1  # The maximum ratio of a text's padded length to its length.
_CALIBRATION_TEXT_COUNT = 64


def load_model(workload: Workload, config: RuntimeConfig) -> BaselineModel:
    """The model runs length-sorted batches. With `batch_tokens=1`, each text runs unpadded."""
    forward = _load_runtime(workload, config)
    executor = ThreadPoolExecutor(config.stream_count)

    def compute_logits(texts: list[str]) -> Float32Array:
        token_ids = encode_texts(texts)
        lengths = np.array(list(map(len, token_ids)))
        logits = np.zeros((len(texts), NUM_CLASSES), np.float32)

        def run_batch(rows: Int64Array) -> None:
            mask = np.arange(lengths[rows].max()) < lengths[rows, None]
            padded_ids = np.zeros(mask.shape, np.int64)
            padded_ids[mask] = np.concatenate([token_ids[row] for row in rows])
            logits[rows] = forward(padded_ids, mask.astype(np.int64))

        batches = iter_sorted_batches(lengths, config.batch_tokens, _MAX_PADDING)
        list(executor.map(run_batch, batches))
        return logits

    return compute_logits


def encode_texts(texts: list[str]) -> list[list[int]]:
    return [encoding.ids for encoding in _load_tokenizer().encode_batch_fast(texts)]


@cache
def _load_tokenizer() -> Tokenizer:
    tokenizer: Tokenizer = AutoTokenizer.from_pretrained(bert_network.MODEL_ID).backend_tokenizer
    tokenizer.enable_truncation(_MAX_TOKENS)
    return tokenizer


def _load_runtime(workload: Workload, config: RuntimeConfig) -> ForwardFunction:
    if config.runtime == "torch":
        dtype = torch.bfloat16 if config.precision == "bf16" else torch.float32
        classifier = bert_network.BertClassifier().to(workload.device, dtype)
        return runtimes.wrap_torch_module(classifier, config, workload.device)
    if config.runtime == "ONNX Runtime":
        return runtimes.load_onnx_model(get_onnx_path(), config)
    return runtimes.load_openvino_model(get_openvino_path(workload, config.precision), config)


def get_onnx_path() -> Path:
    cache_key = bert_network.MODEL_ID, version("onnxruntime"), runtimes.needs_reduced_range()
    return build_cached_directory("bert-onnx", cache_key, bert_network.export_onnx) / "int8.onnx"


def get_openvino_path(workload: Workload, precision: str) -> Path:
    cache_key = bert_network.MODEL_ID, version("openvino")
    directory = build_cached_directory("bert-openvino", cache_key, bert_network.export_openvino)
    if precision == "int8":
        calibration_ids = encode_texts(workload.sample_texts(_CALIBRATION_TEXT_COUNT))
        quantize = partial(bert_network.quantize_openvino, directory, calibration_ids)
        directory = build_cached_directory("bert-nncf", (cache_key, calibration_ids), quantize)
    return directory / bert_network.OPENVINO_FILENAME
