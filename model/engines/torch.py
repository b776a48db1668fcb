"""The GPU engine: cuDNN through torch. The same code runs on a CPU."""

import os
import threading

import numpy as np
import torch

from ..config import ModelConfig
from ..errors import ParameterError
from ..network import Network
from ..text.tokens import TokenIds, Tokens
from ..types import Float32Array, Int64Array, Weights
from . import ShareArray
from .batching import PADDED_CHUNK_CHARS, iter_sorted_batches
from .numpy import NumpyEngine

# The token budget of a batch, including padding, for up to 128 units. It shrinks for more units.
_BATCH_TOKENS = {"cpu": 1 << 13, "cuda": 1 << 18}
# The tolerance of the self-test: well above float16 rounding error, and below a real fault.
_ABSOLUTE_TOLERANCE = 0.1
_RELATIVE_TOLERANCE = 0.02
_IMPORT_PID = os.getpid()
_device_locks: dict[tuple[int, str], threading.Lock] = {}  # By process id and device.


class TorchEngine:
    name = "torch"
    chunk_chars = PADDED_CHUNK_CHARS
    max_concurrency = 2  # One caller tokenizes while the other holds the device.

    def __init__(
        self,
        config: ModelConfig,
        weights: Weights,
        device: str,
        thread_count: int,
        use_float16: bool | None = None,
    ) -> None:
        """`use_float16` applies to the LSTM. By default it is true on a GPU and false on a CPU."""
        torch_device = get_torch_device(device)
        torch.set_num_threads(thread_count)
        _limit_threads_after_fork()
        self.device = str(torch_device)
        self.network = Network.from_weights(config, weights).to(torch_device).eval()
        if torch_device.type == "cuda" if use_float16 is None else use_float16:
            self.network.stacks.half()
            self.network.embedding = self.network.embedding.half()
        self._batch_tokens = _BATCH_TOKENS[torch_device.type] * 128 // max(config.hidden, 128)
        self._run_self_test(NumpyEngine(config, weights), len(weights["embedding"]))

    def compute_logits(self, tokens: Tokens) -> Float32Array:
        """Thread-safe. If the device runs out of memory, the token budget is halved to fit."""
        _limit_threads_after_fork()
        token_budget = self._batch_tokens
        with _get_device_lock(self.device):
            while True:
                try:
                    return compute_sorted_logits(self.network, tokens, token_budget)
                except torch.OutOfMemoryError:
                    max_length = int(tokens.lengths.max())
                    if token_budget <= max_length:  # The longest text does not fit by itself.
                        raise
                    token_budget = min(token_budget, len(tokens) * max_length) // 2

    def share_arrays(self, share: ShareArray) -> None:
        """Do nothing, since torch owns this engine's memory."""

    def _run_self_test(self, reference: NumpyEngine, vocab_size: int) -> None:
        """A faulty driver can return incorrect values without raising an error."""
        for lengths in (np.array([5]), np.array([9, 1, 4])):
            ids = np.arange(lengths.sum(), dtype=np.int32) * 7 % vocab_size
            tokens = Tokens.from_lengths(ids, lengths)
            actual = self.compute_logits(tokens)
            expected = reference.compute_logits(tokens)
            if not np.allclose(actual, expected, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE):
                problem = (
                    "gives incorrect logits with torch: reinstall torch and any GPU driver, or"
                    " use `device` cpu with `engine` kernel"
                )
                raise ParameterError("device", self.device, problem)


def _get_device_lock(device: str) -> threading.Lock:
    """Serialize the batches on a device, so that a second caller cannot double its memory use.

    All engines share the lock, since two models serve during a reload. A forked child gets a new
    lock, since the thread that holds its parent's does not exist there.
    """
    return _device_locks.setdefault((os.getpid(), device), threading.Lock())


def _limit_threads_after_fork() -> None:
    """A forked child inherits none of torch's OpenMP threads, and would deadlock on them."""
    if os.getpid() != _IMPORT_PID:
        torch.set_num_threads(1)


def get_torch_device(device: str) -> torch.device:
    """`device` is a result of `resolve_device`, which has checked that torch can use it."""
    return torch.device("cuda:0" if device == "cuda" else device)


@torch.inference_mode()
def compute_sorted_logits(
    network: Network, tokens: Tokens, batch_tokens: int = _BATCH_TOKENS["cpu"]
) -> Float32Array:
    """Batch texts of similar length, and copy all results from the device in one transfer."""

    def to_device(array: TokenIds | Int64Array) -> torch.Tensor:
        return torch.from_numpy(array).to(network.embedding.device, non_blocking=True)

    if len(tokens) == 1 and len(tokens.ids):  # A single text needs no sorting or padding.
        return np.asarray(network(to_device(tokens.ids[:, None])).cpu().numpy())
    logits = np.zeros((len(tokens), network.config.outputs), np.float32)
    lengths = tokens.lengths
    batches = list(iter_sorted_batches(lengths, batch_tokens))
    results = []
    for rows in batches:
        max_length = lengths[rows[0]]
        is_padded = lengths[rows[-1]] < max_length
        # Any id is valid padding, so each text is padded with the ids that follow it.
        ids = tokens.ids.take(tokens.offsets[rows] + np.arange(max_length)[:, None], mode="clip")
        results.append(network(to_device(ids), to_device(lengths[rows]) if is_padded else None))
    if batches:
        logits[np.concatenate(batches)] = torch.cat(results).cpu().numpy()
    return logits
