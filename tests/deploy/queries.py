"""The dashboards' own queries, and two ways to run them: in promtool, and on a live Prometheus."""

import json
import re
from contextlib import suppress

import httpx
import yaml

from tests.deploy import DEPLOY
from tests.deploy.installing import run
from tests.servers import require

ALERTS = DEPLOY / "chart" / "files" / "alerts.yml"
DASHBOARDS = sorted((DEPLOY / "chart" / "files" / "dashboards").glob("*.json"))


def panels(job="clickloop", slot=".+", step="1m", window="5m"):
    """Each panel's queries by its title, with the variables filled in as Grafana would."""
    variables = {"job": job, "slot": slot, "__interval": step, "__rate_interval": window}
    return {
        panel["title"]: [
            re.sub(r"\$(\w+)", lambda match: variables[match[1]], target["expr"])
            for target in panel["targets"]
        ]
        for path in DASHBOARDS
        for panel in json.loads(path.read_text())["panels"]
        if panel["type"] != "row"
    }


def rules():
    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]
    return {rule["alert"]: rule for rule in group["rules"]}


def unit_test(folder, series, expectations, rule_files=()):
    """`series` have a value a minute, in promtool's notation.

    An expectation is a query, a minute, and its values then by their labels.
    """
    checks = [
        {
            "expr": query,
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": labels, "value": value} for labels, value in values.items()],
        }
        for query, minute, values in expectations
    ]
    given = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": given, "promql_expr_test": checks}
    path = folder / "test.yml"
    path.write_text(yaml.safe_dump({"rule_files": [*map(str, rule_files)], "tests": [test]}))
    run(require("promtool"), "test", "rules", path)


class Prometheus:
    def __init__(self, container):
        self._http = httpx.Client(base_url=f"{container.url(9090)}/api/v1", trust_env=False)

    def close(self):
        self._http.close()

    def get(self, path, **parameters):
        response = self._http.get(path, params=parameters)
        assert response.is_success, (parameters, response.text)
        return response.json()["data"]

    def values(self, query, label=""):
        """By the value of one label. NaN, which Grafana draws as a gap, is left out."""
        with suppress(httpx.ConnectError):
            found = self.get("/query", query=query)["result"]
            pairs = [(each["metric"].get(label), each["value"][1]) for each in found]
            return {key: float(value) for key, value in pairs if value != "NaN"}
