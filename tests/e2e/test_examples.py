"""Who may use a box that starts from one of the topologies in config/."""

import ipaddress
import shutil

import pytest
import yaml

from cases import Case
from sumbox_lab.build import ROOT, program
from sumbox_lab.host import Host

EXAMPLES = sorted((ROOT / "config").glob("*.yaml"))
WARNING = "warning  control.auth"


def check(lab, file):
    return Host(lab.scope, "box").start([program("sumboxd"), "--check", "--config", file]).finish()


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda file: file.name)
def test_an_example_that_listens_beyond_loopback_asks_for_tokens(lab, tmp_path, example):
    topology = yaml.safe_load(example.read_text())
    if not ipaddress.ip_address(topology["control"]["listen"].partition(":")[0]).is_loopback:
        assert topology["control"].get("auth", "token") == "token"
    for tenant in topology.get("tenants", []):
        assert "token" not in tenant  # one that is shipped is no secret
        (tmp_path / tenant["token_file"]).write_text(tenant["name"])
    assert WARNING not in check(lab, shutil.copy(example, tmp_path))


def test_a_topology_that_admits_everyone_gets_a_warning_and_still_serves(lab):
    box = lab.box(lab.site("socket", workers=2), control={"auth": "none"})
    assert f"{WARNING}: with `none`, anyone who reaches {box.site.listen}" in check(lab, box.file)
    lab.joined(box, SUMBOX_TENANT="", SUMBOX_TOKEN="")[0].check([Case(1000)])
