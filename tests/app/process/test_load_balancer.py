"""The distribution of connections over workers."""

from contextlib import ExitStack

from tests.servers import run_server


def count_connections(worker):
    return sum(connection.status == "ESTABLISHED" for connection in worker.net_connections())


def test_acceptor_skips_suspended_worker_and_then_rebalances(small_checkpoint_path):
    def open_connection():
        client = stack.enter_context(server.connect())
        client.sendall(b"GET /health/live HTTP/1.1\r\nHost: x\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 200"

    with (
        run_server(checkpoint=small_checkpoint_path, device="cpu", workers=2, threads=2) as server,
        ExitStack() as stack,
    ):
        first, second = server.get_workers()
        first.suspend()
        try:
            for _ in range(8):
                open_connection()
        finally:
            first.resume()
        assert count_connections(second) == 8
        # On a slow host the accept timeout misplaces some connections, and later ones compensate.
        for _ in range(40):
            open_connection()
        assert abs(count_connections(first) - count_connections(second)) <= 4
