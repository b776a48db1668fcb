"""mosec, with dynamic batching."""

import os
import sys
from typing import Any

import mosec

from benchmarks.baseline_servers import HOST, ServerConfig, load_worker_predictor


class PredictionWorker(mosec.Worker):  # type: ignore[misc]
    def __init__(self) -> None:
        self.predictor = load_worker_predictor()

    def forward(self, data: list[dict[str, str]]) -> list[dict[str, Any]]:
        return self.predictor.predict_batch([request["text"] for request in data]).to_rows()


if __name__ == "__main__":
    os.environ.update(
        MOSEC_ADDRESS=HOST, MOSEC_PORT=sys.argv[1], MOSEC_TIMEOUT="60000", MOSEC_LOG_LEVEL="error"
    )
    config = ServerConfig.from_environment()
    server = mosec.Server()
    server.append_worker(
        PredictionWorker,
        num=config.worker_count,
        max_batch_size=config.batch_size,
        max_wait_time=config.batch_timeout_ms,
        route="/predict",
    )
    server.run()
