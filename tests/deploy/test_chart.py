import json
import subprocess
import tomllib

import pytest

from clickloop.settings import load_settings
from tests.deploy import ROOT
from tests.deploy.chart import CHART, EVERYTHING, LOCAL_VALUES, Release, template_command
from tests.deploy.installing import run
from tests.deploy.queries import DASHBOARDS, rules
from tests.servers import require

ROLES = {"api", "bandit", "deers", "trainer", "ingest-tracks"}


@pytest.fixture(scope="module")
def release():
    return Release(*EVERYTHING)


@pytest.mark.parametrize("options", [(), EVERYTHING])
def test_the_chart_passes_helms_lint(options):
    run(require("helm"), "lint", "--strict", CHART, "--values", LOCAL_VALUES, *options)


def test_by_default_it_needs_no_operator_and_runs_this_version():
    plain = Release()
    kinds = {each["kind"] for each in plain.objects}
    assert kinds == {"ConfigMap", "Deployment", "PodDisruptionBudget", "Service"}
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert plain.pods()["api"]["spec"]["containers"][0]["image"] == f"clickloop:{version}"


def test_each_selector_finds_the_pods_that_it_is_meant_for(release):
    for kind in "Deployment", "PodDisruptionBudget":
        found = {
            role: release.selected(each["spec"]["selector"]["matchLabels"])
            for role, each in release.all(kind).items()
        }
        assert found == {role: {role} for role in ROLES}
    services, policies = release.all("Service"), release.all("NetworkPolicy")
    assert release.selected(services["api"]["spec"]["selector"]) == {"api"}
    assert release.selected(services["metrics"]["spec"]["selector"]) == ROLES
    assert release.selected(policies["api"]["spec"]["podSelector"]["matchLabels"]) == {"api"}
    assert release.selected(policies["roles"]["spec"]["podSelector"]["matchLabels"]) == ROLES
    assert not Release(release="other").selected(services["metrics"]["spec"]["selector"])


def test_only_the_api_is_given_tokens_and_all_secrets_by_reference(release):
    assert not release.all("Secret")
    for role, pod in release.pods().items():
        variables = pod["spec"]["containers"][0]["env"]
        secret = [each for each in variables if each["name"].endswith(("TOKEN", "PASSWORD"))]
        assert {each["valueFrom"]["secretKeyRef"]["name"] for each in secret} == {"clickloop"}
        assert sum(each["name"].endswith("TOKEN") for each in secret) == (3 if role == "api" else 0)


def test_settings_reach_clickloop_with_their_types_and_names(tmp_path):
    slot = {"policy": "deers", "holdout": 0.125, "credit": "last_click", "order_items": ["7"]}
    settings = {"slots": {'höme.page "top"': slot}, "limits": {"replay_bytes": 2**31}}
    (tmp_path / "values.json").write_text(json.dumps({"settings": settings}))
    files = Release("--values", tmp_path / "values.json").all("ConfigMap")["settings"]["data"]
    (tmp_path / "clickloop.toml").write_text(files["clickloop.toml"])
    loaded = load_settings(tmp_path / "clickloop.toml", {})
    assert (loaded.partitions, loaded.limits.replay_bytes) == (8, 2**31)
    given = loaded.slots['höme.page "top"']
    assert (given.policy, given.holdout, given.order_items) == ("deers", 0.125, {"7"})


def test_a_roles_own_values_replace_the_shared_ones_even_with_zero():
    release = Release(
        "--set=pods.nodeSelector.pool=shared,trainer.nodeSelector.gpu=any,trainer.replicas=0",
        "--set=ingest.old.topic=old,ingest.old.replicas=0",
    )
    assert release.pods()["api"]["spec"]["nodeSelector"] == {"pool": "shared"}
    assert release.pods()["trainer"]["spec"]["nodeSelector"] == {"gpu": "any"}
    replicas = {role: each["spec"]["replicas"] for role, each in release.all("Deployment").items()}
    assert replicas == {"api": 1, "bandit": 1, "deers": 1, "trainer": 0, "ingest-old": 0}


def test_scaling_a_role_rolls_no_pod(release):
    assert Release(*EVERYTHING, "--set=api.replicas=5").pods() == release.pods()


def test_autoscaled_workers_stay_within_the_partitions_and_an_upgrade_keeps_their_number(release):
    deployments, scalers = release.all("Deployment"), release.all("ScaledObject")
    unset = {role for role, each in deployments.items() if "replicas" not in each["spec"]}
    assert unset == scalers.keys() == {"bandit", "deers"}
    for role, scaler in scalers.items():
        spec = scaler["spec"]
        assert spec["scaleTargetRef"]["name"] == deployments[role]["metadata"]["name"]
        assert (spec["minReplicaCount"], spec["maxReplicaCount"]) == (1, 8)


def test_a_network_policy_without_peers_lets_in_nobody():
    nobody = "--set-json=networkPolicy.clients=[]", "--set-json=networkPolicy.monitoring=[]"
    (policy,) = Release("--set=networkPolicy.enabled=true", *nobody).all("NetworkPolicy").values()
    assert policy["spec"]["policyTypes"] == ["Ingress"]
    assert "ingress" not in policy["spec"]


def test_the_dashboards_and_alerts_are_those_of_compose_for_this_release(release):
    shipped = release.all("ConfigMap")["dashboards"]["data"]
    assert {name: json.loads(text) for name, text in shipped.items()} == {
        f"clickloop-{path.name}": json.loads(path.read_text()) for path in DASHBOARDS
    }
    (group,) = release.all("PrometheusRule")["alerts"]["spec"]["groups"]
    assert {rule["alert"]: rule["expr"] for rule in group["rules"]} == {
        name: rule["expr"].replace('job="clickloop"', 'job="web/clickloop-shop"')
        for name, rule in rules().items()
    }


def test_the_longest_release_name_gives_names_that_kubernetes_takes():
    long = Release(*EVERYTHING, release="9." + "x" * 51)
    for service in long.all("Service").values():
        name = service["metadata"]["name"]
        assert len(name) <= 63
        assert name[0].isalpha()
        assert "." not in name
    # KEDA puts a ScaledObject's name into a label.
    assert max(len(each["metadata"]["name"]) for each in long.all("ScaledObject").values()) <= 63


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ("settings.kafka=", "set settings.kafka"),
        ("settings.redis=", "set settings.redis"),
        ("secret=", "set secret"),
        ("settings.admin_token=abc", "put CLICKLOOP_ADMIN_TOKEN in the Secret"),
        ("settings.redis=redis://:abc@redis", "put CLICKLOOP_REDIS_PASSWORD in the Secret"),
        ("image.tag=1234567", "tag"),
        ("image.pullSecrets[0].name=registry", "pullSecrets"),
        ("settings.kafka={a,b}", "kafka"),
        ("serviceMonitor.interval=5m", "interval"),
        ("api.replica=3", "replica"),
        ("servicemonitor.enabled=true", "servicemonitor"),
        ("ingest.tracks.format=segment", "topic"),
        ("alerts.enabled=true", "alerts need serviceMonitor.enabled"),
        ("autoscaling.enabled=true", "autoscaling needs serviceMonitor.enabled"),
        (
            "autoscaling.enabled=true,serviceMonitor.enabled=true,deers.replicas=9",
            "deers.replicas must be from 1 to settings.partitions",
        ),
    ],
)
def test_wrong_values_are_refused_by_name(values, complaint):
    done = subprocess.run(template_command(f"--set={values}"), capture_output=True, text=True)
    assert done.returncode != 0
    assert complaint in done.stderr
