"""The Ray Serve deployment's configuration. No Ray cluster is started."""

import pytest

from starcast.app.settings import Settings

pytest.importorskip("ray.serve")


def test_build_application_bounds_queue_and_reserves_threads():
    from starcast.app.ray_serve import build_application

    deployment = build_application(Settings(device="cpu", threads=3))._bound_deployment
    assert deployment.max_queued_requests > 0
    assert deployment.ray_actor_options["num_cpus"] == 3
