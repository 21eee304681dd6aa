import os
import re
import shutil
import subprocess
from pathlib import Path

import yaml

from tests.deploy import DEPLOY
from tests.deploy.compose import config_command, parse_env
from tests.deploy.image import instructions
from tests.deploy.installing import run
from tests.deploy.queries import DASHBOARDS
from tests.servers import require


def test_images_are_pinned_ports_are_on_loopback_and_servers_are_checked(compose):
    for name, service in compose.services.items():
        if service["image"] != compose.services["api"]["image"]:
            assert re.search(r":v?\d+\.\d+\.\d+", service["image"]), name
            assert "volume" in [each["type"] for each in service["volumes"]], name
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", [])), name
        assert "healthcheck" in service or service["profiles"] == ["simulate"], name
    assert re.search(r":\d+\.\d+\.\d+", instructions("FROM")[0])


def test_the_local_cluster_and_the_chart_agree_with_compose_and_the_image(compose):
    servers = (DEPLOY / "local-cluster" / "servers.yaml").read_text()
    images = [compose.services[name]["image"] for name in ("kafka", "redis")]
    assert re.findall(r"image: (.*)", servers) == images
    values = yaml.safe_load((DEPLOY / "chart" / "values.yaml").read_text())
    user = "{runAsUser}:{runAsGroup}".format(**values["pods"]["podSecurityContext"])
    assert instructions("USER") == [user]


def test_without_its_secrets_the_stack_does_not_start(compose, tmp_path):
    for missing in compose.secrets:
        others = [f"{name}={value}\n" for name, value in compose.secrets.items() if name != missing]
        (tmp_path / ".env").write_text("".join(others))
        done = subprocess.run(config_command(tmp_path / ".env"), capture_output=True, env={})
        assert done.returncode != 0
        assert re.search(rf"{missing}.*run deploy/up", done.stderr.decode())


def test_up_makes_secrets_once_and_keeps_what_is_set(compose, tmp_path):
    deploy = shutil.copytree(DEPLOY, tmp_path / "a clone" / "deploy")
    (deploy / ".env").write_text("API_PORT=8000\nGRAFANA_PASSWORD=mine")
    # The real compose, which is asked to print its services where it would start them.
    docker = tmp_path / "docker"
    docker.write_text(
        '#!/bin/bash\nshift\n[[ $1 == port ]] && exit\nwords="$*"\n'
        f"exec {require('docker-compose')} ${{words/up --build*/config --services}}\n"
    )
    docker.chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    printed = run(deploy / "up", "--profile", "simulate", env=variables)
    assert compose.services.keys() <= set(printed.split())
    first = parse_env((deploy / ".env").read_text())
    assert (first.pop("API_PORT"), first.pop("GRAFANA_PASSWORD")) == ("8000", "mine")
    assert len(set(first.values()) - set(compose.secrets.values())) == 4
    assert all(len(secret) == 48 and secret not in printed for secret in first.values())
    assert (deploy / ".env").stat().st_mode & 0o777 == 0o600

    before = (deploy / ".env").read_text()
    assert "simulate-ads" not in run(deploy / "up", env=variables)
    assert (deploy / ".env").read_text() == before


def test_grafana_is_pointed_at_the_dashboards_and_at_prometheus(compose):
    grafana = compose.services["grafana"]
    folders = {each["target"]: Path(each["source"]) for each in grafana["volumes"]}

    def provisioned(kind, key):
        (path,) = folders[f"/etc/grafana/provisioning/{kind}"].iterdir()
        (entry,) = yaml.safe_load(path.read_text())[key]
        return entry

    folder = provisioned("dashboards", "providers")["options"]["path"]
    assert sorted(folders[folder].iterdir()) == DASHBOARDS
    home = grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert home in [f"{folder}/{path.name}" for path in DASHBOARDS]

    source = provisioned("datasources", "datasources")
    (port,) = compose.services["prometheus"]["ports"]
    assert source["url"] == f"http://prometheus:{port['target']}"
    config = DEPLOY / "compose" / "prometheus.yml"
    run(require("promtool"), "check", "config", "--syntax-only", config)
    scraped_every = yaml.safe_load(config.read_text())["global"]["scrape_interval"]
    assert source["jsonData"]["timeInterval"] == scraped_every
