"""The rendered chart, and its pods and scrape settings as processes."""

import re
from pathlib import Path

import httpx
import yaml

from tests.deploy import DEPLOY
from tests.deploy.containers import Container
from tests.deploy.installing import run
from tests.servers import require

CHART = DEPLOY / "chart"
LOCAL_VALUES = DEPLOY / "local-cluster" / "values.yaml"
OPTIONS = "alerts", "autoscaling", "dashboards", "networkPolicy", "serviceMonitor"
EVERYTHING = (
    *(f"--set={option}.enabled=true" for option in OPTIONS),
    "--set=ingest.tracks.topic=tracks,ingest.tracks.format=segment",
    "--set=networkPolicy.egress[0].ports[0].port=19092",
)


def template_command(*options, release="shop"):
    place = "--namespace", "web", "--values", LOCAL_VALUES
    return require("helm"), "template", release, CHART, *place, *options


def selects(selector, labels):
    return selector.items() <= labels.items()


class Release:
    def __init__(self, *options, release="shop"):
        text = run(*template_command(*options, release=release))
        self.objects = [each for each in yaml.safe_load_all(text) if each]

    def all(self, kind):
        """By component."""
        found = [each for each in self.objects if each["kind"] == kind]
        return {each["metadata"]["labels"]["app.kubernetes.io/component"]: each for each in found}

    def pods(self):
        """Each role's template."""
        return {role: each["spec"]["template"] for role, each in self.all("Deployment").items()}

    def selected(self, selector):
        """The roles whose pods it matches."""
        pods = self.pods()
        return {role for role in pods if selects(selector, pods[role]["metadata"]["labels"])}

    def pod(self, network, role, number, image, secrets):
        """Not yet started."""
        spec = self.pods()[role]["spec"]
        (container,) = spec["containers"]
        environment = dict(image.environment)
        for variable in container["env"]:
            if "value" in variable:
                environment[variable["name"]] = variable["value"]
                continue
            reference = variable["valueFrom"]["secretKeyRef"]
            if reference["key"] in secrets or not reference["optional"]:
                environment[variable["name"]] = secrets[reference["key"]]

        files = {each["metadata"]["name"]: each["data"] for each in self.all("ConfigMap").values()}
        volumes = {each["name"]: each for each in spec["volumes"]}
        mounts = {}
        for mount in container["volumeMounts"]:
            mounts[mount["mountPath"]] = None
            if source := volumes[mount["name"]].get("configMap"):
                given = files[source["name"]]
                mounts |= {f"{mount['mountPath']}/{name}": given[name] for name in given}
        command = image.entrypoint + container["args"]
        return Container(network, f"{role}-{number}", command, environment, mounts, image.programs)

    def probe(self, pod, kind):
        (container,) = self.pods()[pod.host.rpartition("-")[0]]["spec"]["containers"]
        request = container[f"{kind}Probe"]["httpGet"]
        ports = {each["name"]: each["containerPort"] for each in container["ports"]}
        try:
            url = pod.url(ports[request["port"]]) + request["path"]
            return httpx.get(url, trust_env=False, verify=False).is_success
        except httpx.TransportError:
            return False

    def prometheus(self, network, pods, secrets):
        """Configured as the operator would, from the ServiceMonitor and the PrometheusRule."""
        monitor = self.all("ServiceMonitor")["metrics"]["spec"]
        (endpoint,) = monitor["endpoints"]
        (service,) = [
            each["spec"]
            for each in self.all("Service").values()
            if selects(monitor["selector"]["matchLabels"], each["metadata"]["labels"])
        ]
        (port,) = [each["port"] for each in service["ports"] if each["name"] == endpoint["port"]]
        targets = [
            {"targets": [f"{host}:{port}"], "labels": _discovered(self.pods()[role])}
            for role in self.selected(service["selector"])
            for host in pods
            if host.rpartition("-")[0] == role
        ]
        job = {
            "job_name": "serviceMonitor",
            "scrape_interval": endpoint["interval"],
            "authorization": {
                "credentials": secrets[endpoint["authorization"]["credentials"]["key"]]
            },
            "static_configs": targets,
            "relabel_configs": [
                {re.sub("[A-Z]", r"_\g<0>", key).lower(): value for key, value in each.items()}
                for each in endpoint["relabelings"]
            ],
        }
        config = {"scrape_configs": [job], "rule_files": ["/rules.yml"]}
        files = {"/config.yml": config, "/rules.yml": self.all("PrometheusRule")["alerts"]["spec"]}
        mounts = {path: yaml.safe_dump(content) for path, content in files.items()}
        command = [require("prometheus"), "--config.file=/config.yml"]
        command += "--storage.tsdb.path=/tmp/data", "--web.listen-address=0.0.0.0:9090"
        return Container(network, "operated", command, {}, mounts, Path(command[0]).parent)


def _discovered(pod):
    labels = pod["metadata"]["labels"]
    return {"__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", key): labels[key] for key in labels}
