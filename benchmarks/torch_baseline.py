"""The training step and the torch engine, compared with conventional torch loops."""

from collections.abc import Callable
from functools import partial
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from benchmarks.isolation import run_in_subprocess
from benchmarks.runtimes import load_network
from benchmarks.tables import print_table
from benchmarks.timing import measure_median_seconds, measure_seconds
from benchmarks.workload import Workload
from starcast import Predictor
from starcast.model.checkpoint import Checkpoint
from starcast.model.config import NUM_CLASSES, ModelConfig
from starcast.model.network import Network
from starcast.model.training.dataset import Batch, LabelledTexts, TokenizedDataset
from starcast.model.training.pipeline import configure_torch
from starcast.model.training.presets import DEFAULT
from starcast.model.training.train_step import TrainStep

_STEP_COUNT = 16
_INFERENCE_BATCH_SIZE = 32
# These variables restrict torch, oneDNN and MKL to AVX2, which also disables bfloat16.
_TORCH_AVX2_ENVIRONMENT = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


class PackedNetwork(nn.Module):
    """The default network, with packed sequences and a dense embedding gradient."""

    def __init__(self, config: ModelConfig, vocab_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, config.width)
        self.lstm = nn.LSTM(config.width, config.hidden, bidirectional=True)
        hidden_layer, output_layer = (nn.Linear(*sizes) for sizes in config.head_sizes)
        self.head = nn.Sequential(
            nn.Dropout(DEFAULT.dropout), hidden_layer, nn.ReLU(), output_layer
        )

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(self.embedding(ids), lengths.cpu(), enforce_sorted=False)
        states, _ = pad_packed_sequence(self.lstm(packed)[0])
        is_padding = torch.arange(len(states), device=ids.device)[:, None] >= lengths
        max_states = states.masked_fill(is_padding[..., None], -1).max(dim=0).values
        mean_states = states.sum(dim=0) / lengths[:, None]
        logits: Tensor = self.head(torch.cat([max_states, mean_states], dim=1))
        return logits[:, :NUM_CLASSES]


def benchmark_training(workload: Workload) -> None:
    results = {"Native": _measure_training_rates(workload)}
    if workload.device == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512":
        results["AVX2 only"] = run_in_subprocess(
            _TORCH_AVX2_ENVIRONMENT, _measure_training_rates, workload
        )
    print_table(
        "Training, tokens a second",
        ["Instruction set", "Starcast", "Baseline", "Ratio"],
        ([name, *rates, rates[0] / rates[1]] for name, rates in results.items()),
    )


def _measure_training_rates(workload: Workload) -> list[float]:
    """Return the tokens a second of `TrainStep` and of the baseline, on the same batches."""
    device = configure_torch(workload.device, seed=0)
    rng = np.random.default_rng(0)
    checkpoint = Checkpoint.load(workload.checkpoint_path)
    dataset = TokenizedDataset.from_texts(
        LabelledTexts(workload.texts, workload.reviews.stars),
        workload.load_predictor().tokenizer,
        logit_offsets=np.zeros((len(workload.texts), NUM_CLASSES), np.float32),
    )
    batches = [
        dataset.build_batch(rows, starts, DEFAULT, rng)
        for rows, starts in dataset.plan_epoch(DEFAULT, rng)[:_STEP_COUNT]
    ]
    config = checkpoint.metadata.shape
    network = Network.from_weights(config, checkpoint.weights, DEFAULT.dropout).to(device)
    train_step = TrainStep(network, DEFAULT)
    baseline_network = PackedNetwork(config, len(checkpoint.words)).to(device)
    optimizer = torch.optim.Adam(baseline_network.parameters())

    def run_baseline_step(batch: Batch) -> float:
        arrays = batch.ids, batch.lengths, batch.labels
        ids, lengths, labels = (torch.from_numpy(array).to(device) for array in arrays)
        loss = nn.functional.cross_entropy(baseline_network(ids, lengths), labels)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.item()

    def measure_token_rate(run_step: Callable[[Batch], float]) -> float:
        list(map(run_step, batches))  # Warm-up.
        token_count = sum(int(batch.lengths.sum()) for batch in batches)
        return token_count / measure_seconds(lambda: list(map(run_step, batches)))

    run_starcast_step = partial(train_step.step, schedule_factor=1.0)
    return [measure_token_rate(run_starcast_step), measure_token_rate(run_baseline_step)]


def benchmark_torch_engine(workload: Workload) -> None:
    """The baseline runs unsorted, padded batches in float32. Both start from texts."""
    device = workload.device
    texts = workload.sample_texts(512 if device == "cpu" else 1 << 16)

    def measure_row(preset: str) -> list[object]:
        predictor = Predictor.load(workload.checkpoint_paths[preset], device, "torch")
        network = load_network(workload.checkpoint_paths[preset]).to(device)

        @torch.inference_mode()
        def run_baseline() -> None:
            for batch in batched(texts, _INFERENCE_BATCH_SIZE, strict=False):
                tokens = predictor.tokenizer.encode(batch)
                ids = pad_sequence([torch.tensor(text_ids) for text_ids in tokens]).to(device)
                lengths = torch.from_numpy(tokens.lengths).clamp(min=1).to(device)
                network(ids, lengths)[:, :NUM_CLASSES].softmax(dim=1).tolist()

        seconds = measure_median_seconds(lambda: predictor.predict(texts), workload.seconds)
        baseline_seconds = measure_median_seconds(run_baseline, workload.seconds)
        throughputs = len(texts) / seconds, len(texts) / baseline_seconds
        return [f"`{preset}`", *throughputs, baseline_seconds / seconds]

    device_name = "the CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print_table(
        f"The torch engine on {device_name}, reviews a second",
        ["Preset", "Starcast", "Baseline", "Ratio"],
        map(measure_row, workload.checkpoint_paths),
    )
