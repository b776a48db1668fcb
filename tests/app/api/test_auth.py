import pytest

from starcast.app.main import create_app
from starcast.app.settings import Settings


def list_operations():
    """Yield the method, path and example body of each route in the OpenAPI document."""
    document = create_app(Settings()).openapi()
    for path, path_item in document["paths"].items():
        for method, operation in path_item.items():
            content = operation.get("requestBody", {}).get("content")
            body = content and content["application/json"]["example"]
            yield pytest.param(method, path, body, id=path)


@pytest.mark.parametrize(("method", "path", "body"), list(list_operations()))
def test_api_key_is_required_for_every_post_and_info_route(restricted_server, method, path, body):
    client = restricted_server.http
    is_protected = method == "post" or path.endswith("/info")
    assert ("security" in client.get("/openapi.json").json()["paths"][path][method]) == is_protected
    for header in [b"", b"Bearer", b"Bearer sesam", b"Basic sesame", b"Bearer \xff"]:
        response = client.request(method, path, json=body, headers={"Authorization": header})
        result = response.status_code, response.headers.get("www-authenticate")
        assert result == ((401, "Bearer") if is_protected else (200, None))
    response = client.request(method, path, json=body, headers={"Authorization": "bearer sesame"})
    assert response.status_code == 200
    assert "sesame" not in response.text + restricted_server.log


@pytest.mark.parametrize("path", ["/", "/docs", "/openapi.json"])
def test_pages_need_no_api_key(restricted_server, path):
    assert restricted_server.http.get(path, headers={"Authorization": ""}).status_code == 200


@pytest.mark.parametrize(
    ("header", "is_wrong"),
    [("", False), ("Bearer", False), ("sesame", False), ("Bearer x", True), ("Bearer ’à", True)],
)
def test_error_distinguishes_wrong_key_from_missing_key(restricted_server, header, is_wrong):
    response = restricted_server.predict(headers={"Authorization": header.encode()})
    assert (response.status_code, "wrong" in response.json()["detail"]) == (401, is_wrong)


def test_log_says_whether_authentication_is_off(server, restricted_server):
    assert server.log.count("authentication is off") == 1
    assert "authentication is off" not in restricted_server.log
