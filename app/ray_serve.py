"""The same app on Ray Serve: `serve run starcast.app.ray_serve:application`."""

import os
from typing import Any

import ray
from fastapi import FastAPI
from ray import serve

from starcast.model.engines import resolve_device

from .logging_config import log_authentication_status
from .main import create_app
from .settings import Settings

_MAX_REQUESTS = 512  # Ray's default of 5 ongoing requests would leave little to batch.


def build_application(settings: Settings) -> Any:
    """The fields that are set in `settings` override the environment of each replica's node."""
    overrides = settings.model_dump(exclude_unset=True)
    device = settings.device
    if device == "auto":  # Ray imports this module before it connects, so only this host is known.
        device, _ = resolve_device(device, settings.engine)
    uses_gpu = device.startswith("cuda")
    if uses_gpu:
        overrides["device"] = "cuda"  # Ray assigns the GPU, and hides the others from the replica.

    # The closure carries the settings. Ray's dashboard would show an API key in `runtime_env`.
    def create_replica_app() -> FastAPI:
        replica_settings = Settings.from_environment(**overrides)
        # Ray sets OMP_NUM_THREADS to the number of CPUs that it has reserved.
        replica_settings.threads = replica_settings.threads or int(os.getenv("OMP_NUM_THREADS", 1))
        if replica_settings.device == "auto" and not ray.get_gpu_ids():
            replica_settings.device = "cpu"
        log_authentication_status(replica_settings)
        return create_app(replica_settings)

    class Starcast:
        app: FastAPI  # Ray sets it to the result of `create_replica_app`.

        async def check_health(self) -> None:
            service = getattr(self.app.state, "service", None)
            if service and not service.batcher.alive:
                raise RuntimeError("the engine has failed or stalled")

    return serve.deployment(
        name="starcast",
        ray_actor_options={"num_cpus": settings.threads or 1, "num_gpus": int(uses_gpu)},
        max_ongoing_requests=_MAX_REQUESTS,
        max_queued_requests=_MAX_REQUESTS,  # For each proxy. Further requests get 503.
        autoscaling_config={
            "min_replicas": 1 if uses_gpu else 2,  # Ray would wait forever for a second GPU.
            "max_replicas": 16,
            "target_ongoing_requests": 32,
        },
        health_check_period_s=2,
        health_check_timeout_s=10,
        logging_config={"enable_access_log": False},
    )(serve.ingress(create_replica_app)(Starcast)).bind()


application = build_application(Settings.from_environment())
