"""Starts the server: validates the settings, binds the port, and runs the supervisor."""

import logging
import logging.config
import socket
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from starcast.model.checkpoint import Checkpoint, resolve_checkpoint_path
from starcast.model.errors import StarcastError
from starcast.model.runtime.malloc import release_freed_memory
from starcast.model.star_mix import normalize_star_mix

from ..logging_config import build_logging_config, log_authentication_status
from ..settings import Settings
from .placement import place_workers
from .supervisor import Supervisor

logger = logging.getLogger(__name__)

_BACKLOG = 2048  # Connections wait here while no worker is serving.


def run_server(settings: Settings) -> None:
    logging.config.dictConfig(build_logging_config(settings.log_level))
    # Validated here, so that an error is one line and not a traceback from each worker.
    Checkpoint.load(resolve_checkpoint_path(settings.checkpoint))
    if settings.star_mix:
        normalize_star_mix(settings.star_mix)
    release_freed_memory()
    with ExitStack() as stack:
        temp_directory = None  # For the backup checkpoint, the shared tables and the metrics.
        with suppress(OSError):
            temp_directory = Path(stack.enter_context(TemporaryDirectory(prefix="starcast-")))
        worker_settings = place_workers(settings, temp_directory is not None)
        listener = stack.enter_context(_create_listener(settings.host, settings.port))
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        message = "Listening on http://%s:%d with %d worker(s). The API reference is at /docs"
        logger.info(message, host, listener.getsockname()[1], len(worker_settings))
        log_authentication_status(settings)
        Supervisor(worker_settings, listener, temp_directory).run()


def _create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise StarcastError(
            f"cannot listen on {host}:{port} ({error.strerror}): change --host or --port"
        ) from error
    # Accepted sockets inherit this. Only uvloop sets it itself, and responses would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
