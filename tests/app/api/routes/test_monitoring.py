def test_info_reports_device_engine_and_limits(server):
    info = server.http.get("/info").json()
    assert (info["device"], info["engine"], info["limits"]["max_texts"]) == ("cpu", "kernel", 1024)


def test_probes_have_keys_that_kserve_reads(server):
    assert server.http.get("/v2/health/live").json()["live"] is True
    assert server.http.get("/v2/health/ready").json()["ready"] is True


def test_probes_respond_while_engine_is_blocked(faulty_server):
    with faulty_server.block_engine():
        for path in ["/health", "/health/live", "/health/ready", "/metrics"]:
            assert faulty_server.http.get(path).status_code == 200
