from dataclasses import replace

import pytest

from tests.factories import create_random_checkpoint
from tests.servers import CHROMIUM, FAULT_INJECTION_COMMAND, run_server


@pytest.fixture(scope="session")
def restricted_server(tmp_path_factory):
    """A server with the key `sesame`, low limits, an access log and a small model."""
    checkpoint = create_random_checkpoint()
    training = {"languages": ["English", "German", "Portuguese"]}
    path = tmp_path_factory.mktemp("restricted") / "model.safetensors"
    replace(
        checkpoint, metadata=checkpoint.metadata.model_copy(update={"training": training})
    ).save(path)
    limits = {"max_text_chars": 1500, "max_body_bytes": 4000}
    with run_server(
        api_key="sesame", checkpoint=path, log_level="debug", access_log=True, **limits
    ) as server:
        server.http.headers["Authorization"] = "Bearer sesame"
        yield server


@pytest.fixture(scope="session")
def faulty_server():
    """A server with fault injection, one batcher thread and a queue of 1 MB."""
    with run_server(
        command=FAULT_INJECTION_COMMAND, max_queue_bytes=1_000_000, max_batch_chars=1 << 17
    ) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """A browser tab that fails its test on a script error or a request to another host."""
    errors = []
    local_prefixes = "http://127.0.0.1:", "data:", "file:"

    def check_request(request):
        if not request.url.startswith(local_prefixes):
            errors.append(request.url)

    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("request", check_request)
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []
