"""A plain FastAPI endpoint. Without a model, it returns a constant."""

import sys
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.baseline_servers import HOST, ServerConfig, load_worker_predictor, mark_worker_ready


class PredictRequest(BaseModel):
    text: str


def create_app() -> FastAPI:
    app = FastAPI()
    has_model = ServerConfig.from_environment().export_directory
    predictor = load_worker_predictor() if has_model else None

    @app.post("/predict")
    async def predict_text(body: PredictRequest) -> dict[str, Any]:
        return predictor.predict_batch([body.text]).to_rows()[0] if predictor else {"stars": 3}

    mark_worker_ready()
    return app


if __name__ == "__main__":
    uvicorn.run(
        "benchmarks.baseline_servers.fastapi:create_app",
        factory=True,
        host=HOST,
        port=int(sys.argv[1]),
        workers=ServerConfig.from_environment().worker_count,
        access_log=False,
        log_level="error",
        timeout_worker_healthcheck=60,
    )
