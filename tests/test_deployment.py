"""The Compose file, the Kubernetes manifests as kubectl renders them, and the alert rules."""

import re
import shutil
import subprocess
import tomllib

import kubernetes_validate
import pytest
import yaml

from starcast.app.settings import Settings
from tests.servers import PROJECT_ROOT

IMAGE = "registry.example:5000/shop/reviews"
VERSION = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]["version"]


@pytest.fixture
def compose_service():
    return yaml.safe_load((PROJECT_ROOT / "docker-compose.yml").read_text())["services"]["api"]


def test_compose_publishes_on_loopback_and_restarts(compose_service):
    [port_mapping] = compose_service["ports"]
    assert port_mapping.startswith("127.0.0.1:")
    assert compose_service["restart"] == "unless-stopped"


def test_compose_passes_every_setting_and_no_other_secret(compose_service):
    assert "env_file" not in compose_service
    variables = {name for name in compose_service["environment"] if "OTEL_" not in name}
    expected = {f"STARCAST_{name.upper()}" for name in Settings.model_fields}
    assert variables == expected - {"STARCAST_HOST"}  # The image sets the host.


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    """For each overlay, its objects by kind, with the image renamed as the docs describe."""
    if not shutil.which("kubectl"):
        pytest.skip("kubectl is not installed")
    directory = shutil.copytree(PROJECT_ROOT / "deploy", tmp_path_factory.mktemp("k8s") / "deploy")
    base_path = directory / "base/kustomization.yaml"
    kustomization = yaml.safe_load(base_path.read_text())
    kustomization["images"][0]["newName"] = IMAGE
    base_path.write_text(yaml.safe_dump(kustomization))

    def render_overlay(name):
        output = subprocess.check_output(["kubectl", "kustomize", directory / name], timeout=120)
        return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(output)}

    return {name: render_overlay(name) for name in ("base", "gpu", "checkpoint")}


def get_pod_spec(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]


def get_variables(objects):
    [container] = get_pod_spec(objects)["containers"]
    return {variable["name"]: variable for variable in container["env"]}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("overlay", "target"), [("base", "cpu"), ("gpu", "gpu"), ("checkpoint", "cpu")]
)
def test_overlay_has_valid_schema_versioned_image_and_required_key(manifests, overlay, target):
    for manifest in manifests[overlay].values():
        assert kubernetes_validate.validate(manifest, "1.34", strict=True)
    [container] = get_pod_spec(manifests[overlay])["containers"]
    assert container["image"] == f"{IMAGE}:{VERSION}-{target}"
    assert container["livenessProbe"]["httpGet"]["path"] == "/health/live"
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert container[probe]["timeoutSeconds"] > 1
    api_key = get_variables(manifests[overlay])["STARCAST_API_KEY"]
    assert "optional" not in api_key["valueFrom"]["secretKeyRef"]


def test_gpu_overlay_finds_driver_and_needs_no_spare_gpu(manifests):
    objects = manifests["gpu"]
    assert set(manifests["base"]) - set(objects) == {"HorizontalPodAutoscaler"}
    strategy = objects["Deployment"]["spec"]["strategy"]
    assert strategy["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}
    [container] = get_pod_spec(objects)["containers"]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    variables = get_variables(objects)
    assert variables["STARCAST_DEVICE"]["value"] == "cuda"
    assert variables["LD_LIBRARY_PATH"]["value"] == "/usr/local/nvidia/lib64"


def test_checkpoint_overlay_mounts_directory_of_checkpoint(manifests):
    pod_spec = get_pod_spec(manifests["checkpoint"])
    [claim] = [volume for volume in pod_spec["volumes"] if "persistentVolumeClaim" in volume]
    mounts = {mount["name"]: mount for mount in pod_spec["containers"][0]["volumeMounts"]}
    checkpoint_path = get_variables(manifests["checkpoint"])["STARCAST_CHECKPOINT"]["value"]
    assert checkpoint_path.rpartition("/")[0] == mounts[claim["name"]]["mountPath"]
    assert set(mounts) == {volume["name"] for volume in pod_spec["volumes"]}


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_alert_rules_pass_promtool_tests():
    test_path = PROJECT_ROOT / "deploy/prometheus/alerts.test.yaml"
    subprocess.run(["promtool", "test", "rules", test_path], check=True, timeout=120)


def test_alert_rules_use_only_exported_metrics(server):
    server.predict("A lovely stay")
    exported = set(re.findall(r"starcast_\w+", server.http.get("/metrics").text))
    rules = (PROJECT_ROOT / "deploy/prometheus/alerts.yaml").read_text()
    assert set(re.findall(r"starcast_\w+", rules)) <= exported
