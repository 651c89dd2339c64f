"""Alert rules. `tests/cluster` runs the dashboard's queries, since it has a loaded server."""

import subprocess

from tests.deploy.monitoring import MONITORING, read_yaml


def test_each_alert_fires_on_its_fault_and_only_then(program):
    tests = MONITORING / "alerts.test.yaml"
    subprocess.run([program("promtool"), "test", "rules", tests], check=True)
    [group] = read_yaml(MONITORING / "alerts.yaml")["groups"]
    assert not [rule["alert"] for rule in group["rules"] if rule["alert"] not in tests.read_text()]


def test_kubernetes_has_the_same_rules():
    rules = read_yaml(MONITORING / "prometheusrule.yaml")
    assert rules["spec"] == read_yaml(MONITORING / "alerts.yaml")
