"""`starcast serve`."""

import os
from typing import Annotated

from typer import Option

from .model_options import CheckpointOption, DeviceOption, EngineOption, StarMixOption


def serve(
    checkpoint: CheckpointOption = None,
    host: Annotated[
        str | None, Option(help="The address to listen on. By default 127.0.0.1.")
    ] = None,
    port: Annotated[
        int | None,
        Option(
            min=0, max=65_535, help="The port to listen on. By default 8000; 0 takes a free one."
        ),
    ] = None,
    workers: Annotated[
        int | None,
        Option(min=1, help="The number of worker processes. By default one for each CPU or GPU."),
    ] = None,
    device: DeviceOption = None,
    engine: EngineOption = None,
    star_mix: StarMixOption = None,
) -> None:
    """Serve ratings over HTTP. Each option has an environment variable, as in STARCAST_PORT."""
    # OpenBLAS would start one thread for each host core, ignoring the container's CPU quota.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from ..process.server import run_server
    from ..settings import Settings

    settings = Settings.from_environment(
        checkpoint=checkpoint,
        host=host or None,  # An empty address would listen on every interface.
        port=port,
        workers=workers,
        device=device,
        engine=engine,
        star_mix=star_mix,
    )
    run_server(settings)
