"""The compose file's services, as compose reads them and as processes."""

import json
import time
from pathlib import Path

import yaml

from tests.deploy import DEPLOY
from tests.deploy.containers import Container
from tests.deploy.installing import run
from tests.servers import require
from tests.servers.kafka_broker import JVM_FLAGS
from tests.servers.kafka_jars import kafka_classpath


def parse_env(text):
    return dict(line.split("=", 1) for line in text.splitlines() if line and line[0] != "#")


def config_command(env_file):
    files = "--file", DEPLOY / "compose.yaml", "--env-file", env_file
    return require("docker-compose"), *files, "--profile", "simulate", "config", "--format", "json"


class Compose:
    def __init__(self, folder):
        (folder / ".env").write_text(run(DEPLOY / "new-secrets"))
        self.secrets = parse_env((folder / ".env").read_text())
        self._config = json.loads(run(*config_command(folder / ".env")))
        self.services = self._config["services"]

    def container(self, network, name, image):
        """Not yet started. Each branch does what that image's entry point does."""
        service, mounts = self.services[name], self._mounts(name)
        command, environment = service["command"], service.get("environment", {})
        if name == "kafka":
            return _kafka(network, environment, mounts)
        if name == "redis":
            programs = Path(require("valkey-server")).parent
            return Container(network, name, command, environment, mounts, programs)
        if name == "prometheus":
            programs = Path(require("prometheus")).parent
            path = "/etc/prometheus/prometheus.yml"
            mounts[path] = _without_dns(mounts[path])
            return Container(network, name, [name, *command], environment, mounts, programs)
        command, environment = image.entrypoint + command, image.environment | environment
        return Container(network, name, command, environment, mounts, image.programs)

    def up(self, network, names, image=None):
        containers = [self.container(network, name, image).start() for name in names]
        for each in containers:
            each.wait_for(lambda each=each: self.is_healthy(each) or time.sleep(0.5))

    def is_healthy(self, container):
        form, *command = self.services[container.host]["healthcheck"]["test"]
        assert form == "CMD"
        return container.execute(*command).returncode == 0

    def _mounts(self, name):
        service = self.services[name]
        mounts = {
            each["target"]: Path(each["source"]).read_text() if each["type"] == "bind" else None
            for each in service["volumes"]
        }
        for secret in service.get("secrets", []):
            variable = self._config["secrets"][secret["source"]]["environment"]
            mounts[secret["target"]] = self.secrets[variable]
        return mounts


def _kafka(network, environment, mounts):
    """Apache's own wrapper turns the variables into settings, and formats the storage."""
    folders = {f"/etc/kafka/{kind}": None for kind in ("default", "mounted", "final")}
    java = [require("java"), *JVM_FLAGS, "-Djava.io.tmpdir=/tmp", "-cp", "/opt/kafka/libs/*"]
    command = [*java, "kafka.Kafka", "/etc/kafka/final/server.properties"]
    mounts |= folders | {"/opt/kafka": None}
    kafka = Container(network, "kafka", command, environment, mounts, Path(java[0]).parent)
    (kafka.root / "opt/kafka/libs").symlink_to(Path(kafka_classpath()).parent)
    options = [word for each in folders for word in (f"--{Path(each).name}-configs-dir", each)]
    setup = kafka.execute(*java, "kafka.docker.KafkaDockerWrapper", "setup", *options)
    assert setup.returncode == 0, setup.stdout + setup.stderr
    return kafka


def _without_dns(text):
    """The targets that Docker's name server would give."""
    config = yaml.safe_load(text)
    (job,) = config["scrape_configs"]
    (lookup,) = job.pop("dns_sd_configs")
    job["static_configs"] = [
        {"targets": [f"{name}:{lookup['port']}"], "labels": {"__meta_dns_name": name}}
        for name in lookup["names"]
    ]
    return yaml.safe_dump(config)
