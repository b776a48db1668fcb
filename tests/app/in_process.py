"""uvicorn on a thread of the test process, for an app that a test builds or patches."""

import socket
import threading
from contextlib import contextmanager

import httpx
import uvicorn

from tests.servers import wait_until


@contextmanager
def run_in_thread(app, **options):
    """Serve `app` on a free port, and yield a client for it."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started or not thread.is_alive())
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
