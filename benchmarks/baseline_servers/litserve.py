"""LitServe, with dynamic batching."""

import sys
from typing import Any

import litserve

from benchmarks.baseline_servers import HOST, ServerConfig, load_worker_predictor


class PredictionAPI(litserve.LitAPI):  # type: ignore[misc]
    def setup(self, device: str) -> None:
        self.predictor = load_worker_predictor()

    def predict(self, requests: list[dict[str, str]]) -> list[dict[str, Any]]:
        return self.predictor.predict_batch([request["text"] for request in requests]).to_rows()


if __name__ == "__main__":
    config = ServerConfig.from_environment()
    server = litserve.LitServer(
        PredictionAPI(
            max_batch_size=config.batch_size, batch_timeout=config.batch_timeout_ms / 1000
        ),
        accelerator="cpu",
        workers_per_device=config.worker_count,
        timeout=False,
        fast_queue=config.fast_queue,
    )
    server.run(
        HOST,
        int(sys.argv[1]),
        num_api_servers=config.api_server_count,
        log_level="error",
        generate_client_file=False,
        access_log=False,
    )
