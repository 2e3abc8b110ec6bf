"""The box's metrics, against Debian's Prometheus and promtool."""

import json
import re
import select
import shutil
import socket
import subprocess
from contextlib import ExitStack
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from cases import Case
from harness import HERE, job_report
from sumbox_lab.build import ROOT
from sumbox_lab.host import wait_until
from sumbox_lab.site import free_port

MONITORING = ROOT / "config/monitoring"
ODD_NAME = 'a"b\\\n\x1b} 1\nsumbox_forged{é'


def tool(name):
    found = shutil.which(name, path=ROOT / ".venv/bin") or shutil.which(name)
    return found or pytest.fail(f"there is no {name}: run scripts/install-deps test")


def promtool(*arguments, text=""):
    command = [tool("promtool"), *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def get(address, path):
    with build_opener(ProxyHandler({})).open(f"http://{address}{path}", timeout=10) as reply:
        return reply.read().decode()


@pytest.fixture
def box(lab):
    box = lab.box(control={"metrics": f"127.0.0.1:{free_port()}"}, port={"rate": "10gbit"})
    box.metrics = box.topology["control"]["metrics"]
    return box


class Prometheus:
    """Runs the example configuration, but faster and at the test's address."""

    def __init__(self, box, folder):
        example = (MONITORING / "prometheus.yaml").read_text()
        file = folder / "prometheus.yaml"
        file.write_text(example.replace("15s", "200ms").replace("127.0.0.1:7401", box.metrics))
        shutil.copy(MONITORING / "alerts.yaml", folder)
        self.address = f"127.0.0.1:{free_port()}"
        flags = [f"--config.file={file}", f"--storage.tsdb.path={folder}/data"]
        box.site.box_host.start([tool("prometheus"), *flags, "--web.listen-address", self.address])

    def query(self, expression):
        reply = get(self.address, "/api/v1/query?" + urlencode({"query": expression}))
        return json.loads(reply)["data"]["result"]

    def wait_for(self, expression):
        def look():
            try:
                return self.query(expression)
            except URLError:  # it is starting
                return None

        return wait_until(look, f"Prometheus to have {expression}", 60)


def dashboard_queries():
    dashboard = json.loads((MONITORING / "grafana.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    return [re.sub(r"\$\w+", ".*", query.replace("$__rate_interval", "1m")) for query in queries]


def test_promtool_accepts_the_rules_and_each_alert_has_a_case():
    promtool("check", "config", MONITORING / "prometheus.yaml")
    promtool("test", "rules", HERE / "alert_cases.yaml")
    alerts = re.findall(r"alert: (\w+)", (MONITORING / "alerts.yaml").read_text())
    cases = re.findall(r"alertname: (\w+)", (HERE / "alert_cases.yaml").read_text())
    assert set(alerts) == set(cases)


def test_prometheus_scrapes_all_that_the_rules_and_the_dashboard_name(lab, box, tmp_path):
    prometheus = Prometheus(box, tmp_path)
    team, info = lab.joined(box, ODD_NAME)
    team.check([Case(100 * info["chunk_bytes"] // 4)])
    job = job_report(box, ODD_NAME, lambda job: job["chunks"] == 100)
    assert job["received_bytes"] > 3 * 100 * info["chunk_bytes"]

    [series] = prometheus.wait_for(f"sumbox_job_received_bytes_total >= {job['received_bytes']}")
    assert float(series["value"][1]) < 1.01 * job["received_bytes"]
    assert series["metric"] == {
        "__name__": "sumbox_job_received_bytes_total",
        "instance": box.metrics,
        "job": "sumbox",
        "tenant": "lab",
        "job_name": 'a"b\\\\x0a\\x1b} 1\\x0asumbox_forged{é',
    }
    page = get(box.metrics, "/metrics")
    promtool("check", "metrics", text=page)

    scraped = {found["metric"]["__name__"] for found in prometheus.query('{job="sumbox"}')}
    for file in ("alerts.yaml", "grafana.json"):
        named = set(re.findall(r"sumbox_\w+", (MONITORING / file).read_text()))
        assert named
        assert named <= scraped
    for query in dashboard_queries():
        prometheus.wait_for(query.removesuffix(" > 0"))

    section = (ROOT / "docs/reports.md").read_text().partition("\n## Metrics\n")[2]
    documented = set(re.findall(r"`(\w+)`", section))
    counters = {f"{name}_total" for name in box.report("status")["counters"]}
    assert set(re.findall(r"# TYPE sumbox_(\w+)", page)) - counters <= documented


@pytest.mark.smoke
def test_slow_and_bad_clients_hold_up_nobody(lab, box):
    host, port = box.metrics.split(":")
    with ExitStack() as clients:

        def connect(request):
            client = clients.enter_context(socket.create_connection((host, int(port)), 10))
            client.sendall(request)
            return client

        stalled = [connect(b"GET /metrics HTTP/1.1\r\nHost:") for _ in range(40)]
        assert stalled[0].recv(12) == b"HTTP/1.1 503"
        for _ in range(40):
            connect(b"GET /metrics HTTP/1.1\r\n\r\n")  # and never reads
        assert connect(b"\x16\x03\x01\xff\n").recv(12) == b"HTTP/1.1 400"
        assert connect(b"GET /" + b"a" * 10_000).recv(12) == b"HTTP/1.1 400"
        with pytest.raises(HTTPError, match="404"):
            get(box.metrics, "/")

        waiting = connect(b"GET /metrics HTTP/1.1\r\nHost:")
        assert "\nsumbox_groups 0\n" in get(box.metrics, "/metrics")
        assert select.select([waiting], [], [], 0)[0] == []  # so it has not timed out meanwhile
        lab.joined(box)[0].check([Case(1000)])


def test_a_metrics_port_that_is_taken_is_named(lab, box):
    second = lab.configure(control={"metrics": box.metrics}).launch()
    assert second.wait(20) == 1
    assert second.log().startswith(f"sumboxd: control.metrics: cannot listen on {box.metrics}")
