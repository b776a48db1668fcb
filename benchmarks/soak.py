"""Mixed requests during checkpoint reloads: `python -m benchmarks.soak FILE [MINUTES]`"""

import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.server_launcher import Server, run_server
from benchmarks.tables import print_table
from benchmarks.workload import read_untitled_reviews
from starcast import Predictor
from starcast.model.checkpoint import SHIPPED_CHECKPOINT_PATH, Checkpoint
from starcast.model.runtime.atomic_file import atomic_write

_CLIENT_COUNT = 8
_RELOAD_SECONDS = 3
_MALFORMED_BODIES = [b"", b"{", b"\x80\xff", b'{"texts": [NaN]}', b'{"text": "a", "texts": []}']
PredictionsByModel = dict[str, list[dict[str, Any]]]  # By model id, then by text index.


def run_client(
    server: Server, texts: list[str], expected: PredictionsByModel, seed: int, deadline: float
) -> Counter[str]:
    rng = random.Random(seed)
    outcomes = Counter[str]()
    while time.monotonic() < deadline:
        indices = rng.choices(range(len(texts)), k=rng.choice([1, 1, 1, 8, 64, 1024]))
        batch = [texts[index] for index in indices]
        match rng.choices(["valid", "malformed", "abandoned", "truncated"], [16, 2, 1, 1])[0]:
            case "valid":
                body = server.predict(*batch).json()
                rows = expected.get(body.get("model"))
                is_correct = rows and body["predictions"] == [rows[index] for index in indices]
                outcomes["correct" if is_correct else "incorrect"] += 1
            case "malformed":
                content = rng.choice(_MALFORMED_BODIES)
                status = server.http.post("/predict", content=content).status_code
                outcomes["malformed, refused with 422" if status == 422 else "incorrect"] += 1
            case "abandoned":
                server.open_request({"texts": batch}).close()
                outcomes["abandoned when sent"] += 1
            case "truncated":
                server.open_request(b'{"texts": ["', "Content-Length: 99999").close()
                outcomes["abandoned half sent"] += 1
    return outcomes


def run_soak_test(reviews_path: Path, minutes: float, directory: Path) -> None:
    texts = [*read_untitled_reviews(reviews_path).texts, "", " "]
    path = directory / "served"
    shipped = Checkpoint.load(SHIPPED_CHECKPOINT_PATH)
    expected = {}
    versions = []
    for temperature in (1.0, 2.0):
        metadata = shipped.metadata.model_copy(update={"temperature": temperature})
        replace(shipped, metadata=metadata).save(path)
        predictor = Predictor.load(path, "cpu")
        expected[predictor.id] = predictor.predict_batch(texts).to_rows()
        versions.append(path.read_bytes())

    with (
        run_server(checkpoint=path, device="cpu", workers=2) as server,
        ThreadPoolExecutor(_CLIENT_COUNT) as pool,
    ):
        deadline = time.monotonic() + 60 * minutes
        rss_samples_mb = []
        futures = [
            pool.submit(run_client, server, texts, expected, seed, deadline)
            for seed in range(_CLIENT_COUNT)
        ]
        for content in cycle([*versions, versions[0][:100_000]]):
            time.sleep(_RELOAD_SECONDS)
            rss_samples_mb.append(server.get_rss_mb())
            if time.monotonic() > deadline:
                break
            with atomic_write(path) as temp_path:
                temp_path.write_bytes(content)
        # `result()` raises if a response was lost.
        outcomes = sum((future.result() for future in futures), Counter[str]())
        reloads = [
            [f"reloads {outcome}", server.get_metric("reloads_total", outcome=outcome)]
            for outcome in ("loaded", "failed")
        ]
    median_rss = ", ".join(
        f"{np.median(samples):.0f}" for samples in np.array_split(rss_samples_mb, 5)
    )
    rows = [*sorted(outcomes.items()), *reloads, ["median MB in each fifth", median_rss]]
    print_table(f"{minutes:g} minutes, two workers", ["Outcome", "Count"], rows)
    sys.exit(bool(outcomes["incorrect"]))


if __name__ == "__main__":
    with TemporaryDirectory() as temp_directory:
        run_soak_test(Path(sys.argv[1]), float([*sys.argv, "10"][2]), Path(temp_directory))
