"""The alert rules and the dashboard, against promtool and against the server's metrics."""

import json
import re

import pytest
import yaml

from boxsieve_client import Client
from tests.deploy.test_manifests import DEPLOY, output_of, read
from tests.frames import random_rows
from tests.servers import MODELS_FILE, running_server

ALERTS = DEPLOY / "monitoring" / "alerts.yaml"
RULES = {rule["alert"]: rule for rule in read(ALERTS)["groups"][0]["rules"]}
DASHBOARD = json.loads((DEPLOY / "monitoring" / "dashboard.json").read_text())
PANEL_QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]


def requests(status):
    return f'boxsieve_requests_total{{job="boxsieve", model="yolo", status="{status}"}}'


def of_model(name):
    return f'boxsieve_{name}_total{{job="boxsieve", model="yolo"}}'


UP = 'up{job="boxsieve", instance="a"}'
# An hour of samples, a minute apart. Each ratio is a little under its rule's threshold.
HEALTHY = {
    UP: "1+0x60",
    requests("OK"): "0+900x60",
    requests("INTERNAL"): "0+9x60",
    requests("RESOURCE_EXHAUSTED"): "0+45x60",
    requests("INVALID_ARGUMENT"): "0+45x60",
    of_model("images"): "0+900x60",
    of_model("detections"): "0+1x60",
    of_model("truncated_images"): "0+80x60",
    of_model("invalid_rows"): "5+0x60",
}
FAULTS = {
    "BoxsieveDown": ({UP: "0+0x60"}, {"instance": "a"}),
    "BoxsieveFailing": ({requests("INTERNAL"): "0+12x60"}, {}),
    "BoxsieveOverloaded": ({requests("DEADLINE_EXCEEDED"): "0+10x60"}, {}),
    "BoxsieveModelRefusesInput": ({requests("INVALID_ARGUMENT"): "0+55x60"}, {"model": "yolo"}),
    "BoxsieveModelBlind": ({of_model("detections"): "0+1x10 10+0x50"}, {"model": "yolo"}),
    "BoxsieveInvalidRows": ({of_model("invalid_rows"): "0+1x60"}, {"model": "yolo"}),
    "BoxsieveDetectionsTruncated": ({of_model("truncated_images"): "0+100x60"}, {"model": "yolo"}),
}


def scenario(changes, firing):
    labels = [
        {"__name__": "ALERTS", "alertname": name, "alertstate": "firing", "job": "boxsieve"}
        | RULES[name]["labels"]
        | FAULTS[name][1]
        for name in firing
    ]
    samples = [
        {"labels": "{" + ", ".join(f'{key}="{value}"' for key, value in each.items()) + "}", "value": 1}
        for each in labels
    ]
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in (HEALTHY | changes).items()],
        "promql_expr_test": [{"expr": "ALERTS", "eval_time": "1h", "exp_samples": samples}],
    }


def test_each_fault_fires_its_own_alert_and_a_healthy_or_idle_server_none(tmp_path):
    idle = {name: "7+0x60" for name in HEALTHY if name != UP}
    tests = [scenario({}, []), scenario(idle, []), *(scenario(FAULTS[name][0], [name]) for name in RULES)]
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests}))
    assert "SUCCESS" in output_of("promtool", "test", "rules", tmp_path / "tests.yaml")


def test_promtool_accepts_the_configuration_and_the_dashboards_queries(tmp_path):
    assert f"{len(RULES)} rules found" in output_of("promtool", "check", "config", DEPLOY / "prometheus.yaml")
    rules = [
        {"record": f"panel_{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(PANEL_QUERIES)
    ]
    (tmp_path / "panels.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))
    assert f"{len(rules)} rules found" in output_of("promtool", "check", "rules", tmp_path / "panels.yaml")


@pytest.mark.parametrize("worker_count", [1, 2])
def test_every_metric_and_label_that_they_name_is_served(worker_count):
    with running_server("--metrics-port", 0, "--config", MODELS_FILE, "--workers", worker_count) as server:
        with Client(server.address) as client:
            client.postprocess(random_rows(), model="table")
        samples = [sample for family in server.metric_families() for sample in family.samples]
    served = {"up": set()} | {sample.name: set(sample.labels) for sample in samples}
    variables = [variable["query"] for variable in DASHBOARD["templating"]["list"][1:]]
    for query in (*PANEL_QUERIES, *variables, *(rule["expr"] for rule in RULES.values())):
        names = re.findall(r"\b(?:up\b|boxsieve_\w+|process_\w+)", query)
        labels = re.findall(r'(\w+)[=!]~?=?"', query) + re.findall(
            r"\w+", " ".join(re.findall(r"by \((.*?)\)", query))
        )
        assert names
        for name in names:
            assert set(labels) <= served[name] | {"job", "instance"}, query
