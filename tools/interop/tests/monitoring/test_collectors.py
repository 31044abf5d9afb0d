"""A real Prometheus scrapes an ensemble, with the shipped rules and the dashboard's queries."""

import json
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

import pytest

from interop import programs
from interop.monitoring import Watched, fetch, need
from interop.servers import HOST, Kind, free_ports, wait_for

SHIPPED = programs.REPOSITORY / "tuning" / "monitoring"
ODD_NAME = 'a "b" \\ {c}=é'


@pytest.fixture(scope="module", autouse=True)
def _installed():
    need("prometheus=prometheus")


@pytest.fixture(scope="module")
def collected(tmp_path_factory, connect):
    """The ensemble, a client of it, and a function that asks Prometheus's API."""
    directory, address = tmp_path_factory.mktemp("prometheus"), f"{HOST}:{free_ports()}"
    with Watched(Kind.ZABRA, directory, 3, {}, scraped=range(3)) as cluster, ExitStack() as stack:
        job = {"job_name": "zabra", "static_configs": [{"targets": [*cluster.metrics.values()]}]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(SHIPPED / "alerts.yml")],
            "scrape_configs": [job],
        }
        (directory / "prometheus.yml").write_text(json.dumps(config))
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=series"]
        command += [f"--web.listen-address={address}", "--log.level=warn"]
        prometheus = stack.enter_context(subprocess.Popen(programs.TETHER + command, cwd=directory))
        stack.callback(prometheus.kill)

        def ask(endpoint, **parameters):
            try:
                status, body = fetch(f"http://{address}/api/v1/{endpoint}?{urlencode(parameters)}")
            except OSError:
                return {}
            assert status in [200, 503], body
            return json.loads(body)["data"] if status == 200 else {}

        client = connect(stack, cluster.leader())
        client.set(client.create(f"/{ODD_NAME}"), b"data")
        wait_for("every member's scrape", lambda: values(ask, "sum(zabra_serving)") == ["3"])
        yield cluster, client, ask


def values(ask, query):
    return [series["value"][1] for series in ask("query", query=query).get("result", [])]


def test_prometheus_reads_the_figures_and_odd_names(collected):
    _, _, ask = collected
    wait_for("two followers", lambda: values(ask, "synced_followers") == ["2"])
    assert len(values(ask, "zabra_replica_lag")) == 2
    names = wait_for("the write to be scraped", lambda: ask("label/key/values"))
    assert names == [ODD_NAME.replace("\\", "\\\\")]


def test_every_query_of_the_dashboard_finds_series(collected):
    _, client, ask = collected
    client.get("/")
    panels = json.loads((SHIPPED / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    assert len(queries) >= len(panels) > 0
    for query in queries:
        query = re.sub(r"\$(job|instance)", ".*", query).replace("$__rate_interval", "1m")
        wait_for(query, lambda query=query: values(ask, query))


def test_every_metric_in_the_rules_exists(collected):
    _, _, ask = collected
    [group] = ask("rules")["groups"]
    for rule in group["rules"]:
        without_labels = re.sub(r"(count by|on) ?\(.*?\)|\[\w+\]", "", rule["query"])
        selectors = re.findall(r"\b(?!unless)[a-z_]+\b(?! ?\()(?:\{.*?\})?", without_labels)
        assert selectors
        assert [one for one in selectors if not values(ask, one)] == []


def test_a_lost_voter_raises_its_alerts(collected):
    cluster, _, ask = collected
    cluster.follower().kill()

    def raised():
        return {alert["labels"]["alertname"] for alert in ask("alerts")["alerts"]}

    wait_for("two alerts", lambda: raised() >= {"ZabraDown", "ZabraVoterMissing"})
    assert "ZabraHasNoLeader" not in raised()
    cluster.heal()


def test_the_rules_fire_on_made_up_series():
    subprocess.run(["promtool", "test", "rules", Path(__file__).with_name("rules.yml")], check=True)
