import psutil
import pytest

from starcast import StarcastError
from starcast.app.process import server as server_module
from starcast.app.settings import ModelSettings, Settings
from tests.servers import PROJECT_ROOT


def test_server_listens_on_loopback_by_default(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_empty_host_option_keeps_loopback_default(run_command, monkeypatch):
    hosts = []
    monkeypatch.setattr(server_module, "run_server", lambda settings: hosts.append(settings.host))
    run_command("serve", "--host", "")
    assert hosts == ["127.0.0.1"]


@pytest.mark.parametrize(
    ("variable", "value"),
    [("STARCAST_MAX_TEXTS", "many"), ("STARCAST_API_KEY", ""), ("STARCAST_API_KEY", " \n")],
)
def test_invalid_server_variable_stops_only_serve(
    run_failing_command, monkeypatch, variable, value
):
    monkeypatch.setenv(variable, value)
    assert ModelSettings.from_environment().device == "auto"
    assert variable in run_failing_command("serve", "--port", "0")


def test_empty_variable_other_than_api_key_keeps_default(monkeypatch):
    monkeypatch.setenv("STARCAST_MAX_TEXTS", "")
    assert Settings.from_environment().max_texts == 1024


def test_cors_origins_are_normalized():
    value = "HTTPS://Shop.example:443/, http://[::1]:8080 capacitor://localhost,*"
    expected = "https://shop.example,http://[::1]:8080,capacitor://localhost,*"
    assert Settings.from_environment(cors_origins=value).cors_origins == expected


@pytest.mark.parametrize(
    "origin", ["shop.example", "https://shop.example/app", "https://*.example", '["http://a"]']
)
def test_invalid_cors_origin_is_rejected(origin):
    with pytest.raises(StarcastError, match="STARCAST_CORS_ORIGINS: list origins"):
        Settings.from_environment(cors_origins=origin)


def test_configuration_page_lists_every_setting():
    page_text = (PROJECT_ROOT / "docs/configuration.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in page_text] == []
