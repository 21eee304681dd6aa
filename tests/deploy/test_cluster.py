"""The chart, installed as the manual says, on a real control plane."""

import os
from collections import Counter
from pathlib import Path

import pytest

from tests.deploy import DEPLOY
from tests.deploy.chart import EVERYTHING
from tests.deploy.installing import run
from tests.servers import require
from tests.servers.kubernetes import CONTEXT, Kubernetes
from tests.support.site import eventually

NAMESPACE = "/api/v1/namespaces/clickloop"
ROLES = "api", "bandit", "deers", "trainer", "ingest-tracks"
OPERATORS_KINDS = [
    ("monitoring.coreos.com", "v1", "ServiceMonitor"),
    ("monitoring.coreos.com", "v1", "PrometheusRule"),
    ("keda.sh", "v1alpha1", "ScaledObject"),
]


def definition(group, version, kind):
    """Of a kind that an operator would bring, though without its schema."""
    plural, anything = f"{kind.lower()}s", {"x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", **anything}}
    return {
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture
def cluster(tmp_path):
    with Kubernetes(tmp_path) as cluster:
        for each in OPERATORS_KINDS:
            path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
            cluster.http.post(path, json=definition(*each)).raise_for_status()
        for group, version, kind in OPERATORS_KINDS:
            eventually(lambda: kind in cluster.http.get(f"/apis/{group}/{version}").text)  # noqa: B023
        yield cluster


def test_every_pod_is_admitted_as_restricted_and_rolls_when_the_settings_change(cluster, tmp_path):
    programs = [str(Path(require(name)).parent) for name in ("helm", "kubectl")]
    variables = {
        "PATH": os.pathsep.join([*programs, os.environ["PATH"]]),
        "HOME": tmp_path,
        "KUBECONFIG": cluster.kubeconfig,
    }

    def install(*options):
        run(DEPLOY / "local-cluster" / "install", CONTEXT, *EVERYTHING, *options, env=variables)

    def pods():
        labels = [each["metadata"]["labels"] for each in get("pods")["items"]]
        return Counter(each.get("app") or each["app.kubernetes.io/component"] for each in labels)

    def get(path):
        return cluster.http.get(f"{NAMESPACE}/{path}").raise_for_status().json()

    options = "--set=tlsSecret=authority", "--set=image.pullSecrets={registry}"
    install(*options)
    first = Counter([*ROLES, "kafka", "redis"])
    eventually(lambda: pods() == first)
    secret = get("secrets/clickloop")["data"]

    bare = {"metadata": {"name": "bare"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    refusal = cluster.http.post(f"{NAMESPACE}/pods", json=bare)
    assert 'violates PodSecurity "restricted' in refusal.json()["message"]

    install(*options, "--set=settings.slots.banner.window=1h")
    # No pod ever becomes ready here, so each old one stays beside its successor.
    eventually(lambda: pods() == first + Counter(ROLES))
    assert get("secrets/clickloop")["data"] == secret
