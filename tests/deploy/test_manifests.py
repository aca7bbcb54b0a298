"""The files of deploy/, against their schemas and against the server. The soak tests run nginx.conf."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from boxsieve_server.config.settings import Settings, load_settings
from tests.servers import running_server

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
BASE = DEPLOY / "kubernetes" / "base"
KUBERNETES_VERSION = "1.30"


def read(path):
    return yaml.safe_load(path.read_text())


def output_of(tool, *arguments):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    return subprocess.check_output([tool, *arguments], text=True, timeout=100)


def validate(resource):
    pytest.importorskip("kubernetes_validate").validate(resource, KUBERNETES_VERSION, strict=True)


def assert_settings_exist(variables):
    assert {name.removeprefix("BOXSIEVE_").lower() for name in variables} <= set(Settings.model_fields)


@pytest.mark.parametrize("name", read(BASE / "kustomization.yaml")["resources"])
def test_a_manifest_fits_its_schema_and_would_not_with_a_typo(name):
    resource = read(BASE / name)
    validate(resource)
    resource["spec"]["selecter"] = {}
    with pytest.raises(Exception, match="selecter"):
        validate(resource)


def test_the_pod_agrees_with_the_servers_settings():
    settings, _ = load_settings(["--config", str(BASE / "server.toml")])
    pod = read(BASE / "deployment.yaml")["spec"]["template"]["spec"]
    [server] = pod["containers"]
    ports = {port["name"]: port["containerPort"] for port in server["ports"]}
    assert ports == {"grpc": settings.port, "metrics": settings.metrics_port}
    assert ports == {port["name"]: port["port"] for port in read(BASE / "service.yaml")["spec"]["ports"]}
    pause = int(server["lifecycle"]["preStop"]["exec"]["command"][1])
    assert pod["terminationGracePeriodSeconds"] > pause + settings.shutdown_grace_seconds
    writable = tuple(mount["mountPath"] for mount in server["volumeMounts"] if not mount.get("readOnly"))
    caches = re.findall(r"_CACHE_(?:DIR|PATH)=(/\S+)", (ROOT / "Dockerfile").read_text())
    assert [cache.startswith(writable) for cache in caches] == [True] * 2


@pytest.mark.parametrize("overlay", ["base", "secure"])
def test_kustomize_renders_valid_resources(overlay):
    rendered = yaml.safe_load_all(output_of("kubectl", "kustomize", BASE.parent / overlay))
    resources = {resource["kind"]: resource for resource in rendered}
    assert len(resources) == 5
    for resource in resources.values():
        validate(resource)
    pod = resources["Deployment"]["spec"]["template"]["spec"]
    [server], volumes = pod["containers"], {volume["name"]: volume for volume in pod["volumes"]}
    assert volumes["config"]["configMap"]["name"] == resources["ConfigMap"]["metadata"]["name"]
    assert {mount["name"] for mount in server["volumeMounts"]} == set(volumes)
    assert_settings_exist(variable["name"] for variable in server.get("env", ()))
    for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert {"grpc", "exec", "httpGet"} & set(server[kind]) == {"httpGet"}


def test_the_probes_and_the_autoscaler_ask_for_what_the_server_has():
    [container] = read(BASE / "deployment.yaml")["spec"]["template"]["spec"]["containers"]
    probes = [container[kind]["httpGet"] for kind in ("startupProbe", "readinessProbe", "livenessProbe")]
    autoscaler = yaml.safe_load(re.sub(r"# (?=[- ] )", "", (BASE / "autoscaler.yaml").read_text()))
    validate(autoscaler)  # With the metric that is commented out.
    queue = autoscaler["spec"]["metrics"][1]["pods"]["metric"]["name"]
    with running_server("--metrics-port", 0) as server:
        assert [(probe["port"], server.http(probe["path"]).read()) for probe in probes] == [
            ("metrics", b"")
        ] * 3
        assert queue in [family.name for family in server.metric_families()]


def test_prometheus_scrapes_the_port_that_compose_opens():
    variables = read(DEPLOY / "compose.yaml")["services"]["boxsieve"]["environment"]
    assert_settings_exist(variables)
    [job] = read(DEPLOY / "prometheus.yaml")["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"boxsieve:{variables['BOXSIEVE_METRICS_PORT']}"]}]


def test_compose_accepts_its_files():
    files = ["--file", DEPLOY / "compose.yaml", "--file", DEPLOY / "compose.gpu.yaml"]
    services = json.loads(output_of("docker-compose", *files, "config", "--format", "json"))["services"]
    assert_settings_exist(services["boxsieve"]["environment"])
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}
