"""What sumbox-run sets for NCCL, and what the plugin then shows to dlsym. NCCL is not needed."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from sumbox_lab.build import ROOT, built
from sumbox_lab.host import Host, IsolatedHost
from sumbox_lab.mocked_nccl import plugin_environment, run_environment
from sumbox_lab.privilege import why_no_namespaces

OWN = {"ncclNetPlugin_v8": "sumbox", "ncclCollNetPlugin_v8": "sumbox"}
OWN_TUNER = {f"ncclTunerPlugin_v{version}": "sumbox" for version in (1, 2, 3)}
SITES = ["ncclNetPlugin_v8", "ncclNetPlugin_v12", "ncclGinPlugin_v13"]
LIST_TABLES = """
import ctypes, json, sys
plugin = ctypes.CDLL("libnccl-net-sumbox.so")
dlsym = ctypes.CDLL(None).dlsym
dlsym.restype = ctypes.POINTER(ctypes.c_char_p)
kinds = "NetPlugin CollNetPlugin TunerPlugin GinPlugin".split()
symbols = [f"nccl{kind}_v{version}" for kind in kinds for version in range(1, 20)]
found = {each: dlsym(ctypes.c_void_p(plugin._handle), each.encode()) for each in symbols}
print(json.dumps({each: table[0].decode() for each, table in found.items() if table}))
"""


@pytest.fixture
def look(lab):
    """The name in each table that the plugin has, and what it prints."""

    def look(host=None, **site):
        env = {"SUMBOX_ADDR": "127.0.0.1:7400"} | plugin_environment(site)
        process = (host or Host(lab.scope, "here")).start([sys.executable, "-c", LIST_TABLES], env)
        return json.loads(process.finish()), process.error_output()

    return look


@pytest.fixture
def site_plugin(tmp_path):
    """Builds one whose tables have only their name."""

    def build(*symbols, file="libnccl-net-vendor.so"):
        source = "".join(f'const char* {symbol} = "Vendor";' for symbol in symbols)
        command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / file]
        subprocess.run(command, input=source, text=True, check=True)
        return {"LD_LIBRARY_PATH": f"{built('lib')}:{tmp_path}"}

    return build


def vendors(*symbols):
    return dict.fromkeys(symbols, "Vendor")


def test_it_exports_nothing_but_nccls_tables(look):
    assert look() == (OWN | OWN_TUNER, "")
    plugin = built("lib/libnccl-net-sumbox.so")
    listing = subprocess.check_output(["nm", "-D", "--defined-only", plugin], text=True)
    assert all(line.split()[2].startswith("nccl") for line in listing.splitlines())


@pytest.mark.parametrize(
    ("site", "reason"),
    [
        ({"SUMBOX_ADDR": ""}, "set SUMBOX_ADDR"),
        ({"NCCL_COLLNET_ENABLE": "0"}, "set NCCL_COLLNET_ENABLE=1"),
        ({"NCCL_NET": "IB"}, 'NCCL_NET is "IB"'),
        ({"NCCL_SOCKET_IFNAME": "=l"}, "leave no interface"),
        ({"NCCL_SOCKET_FAMILY": "AF_INET6"}, "leave no interface"),
        ({"SUMBOX_NCCL": "maybe"}, "set it to 0, 1 or auto"),
        ({"SUMBOX_NCCL": "0", "SUMBOX_FORCE": "1"}, None),
    ],
)
def test_when_it_stands_aside_nccl_finds_the_sites_plugin_as_it_was(
    look, site_plugin, site, reason
):
    path = site_plugin(*SITES, "ncclTunerPlugin_v4", "ncclCollNetPlugin_v10")
    tables, printed = look(NCCL_NET_PLUGIN="vendor", **path, **site)
    if reason == "leave no interface":  # which the site's plugin does not need
        tables, printed = look(**site)
        assert tables == {}
    else:
        assert tables == vendors(*SITES, "ncclTunerPlugin_v4")  # its CollNet was off, and stays so
    assert len(printed.splitlines()) == bool(reason)
    assert not reason or reason in printed


def test_a_site_keeps_its_own_collnet(look, site_plugin):
    site = site_plugin(*SITES, "ncclCollNetPlugin_v10", file="libnccl-net.so")
    tables, printed = look(NCCL_COLLNET_ENABLE="1", **site)
    assert tables == vendors(*SITES, "ncclCollNetPlugin_v10")
    assert "a CollNet of its own" in printed
    assert look(NCCL_NET_PLUGIN="none", **site) == (OWN | OWN_TUNER, "")


def test_a_site_keeps_its_tuner_unless_told_otherwise(look, site_plugin):
    site = site_plugin("ncclTunerPlugin_v4", file="libnccl-tuner.so")
    assert look(**site) == (OWN | vendors("ncclTunerPlugin_v4"), "")
    assert look(SUMBOX_NCCL="1", **site) == (OWN | OWN_TUNER, "")


def test_a_sites_plugin_without_version_8_is_left_in_charge(look, site_plugin):
    site = site_plugin("ncclNetPlugin_v12", file="libnccl-net.so")
    tables, printed = look(**site)
    assert tables == vendors("ncclNetPlugin_v12")
    assert "lacks version 8" in printed
    assert look(NCCL_NET="Socket", **site) == (OWN | OWN_TUNER | {"ncclNetPlugin_v8": "Socket"}, "")


def test_it_may_be_installed_under_nccls_default_name(look, tmp_path):
    (tmp_path / "libnccl-net.so").symlink_to(built("lib/libnccl-net-sumbox.so"))
    assert look(LD_LIBRARY_PATH=f"{built('lib')}:{tmp_path}") == (OWN | OWN_TUNER, "")


def test_it_takes_rdma_away_only_when_told_to(lab, look):
    if reason := why_no_namespaces():
        pytest.skip(reason)
    host = IsolatedHost(lab.scope, "gpu01")
    port = "/sys/class/infiniband/mlx5_0/ports/1"
    host.shell("mount -t tmpfs tmpfs /sys/class", f"mkdir -p {port}", f"echo 1: DOWN >{port}/state")
    assert look(host, NCCL_IB_DISABLE="0") == (OWN | OWN_TUNER, "")

    host.shell(f"echo 4: ACTIVE >{port}/state")
    tables, printed = look(host, NCCL_IB_DISABLE="0")
    assert tables == {}
    assert "would lose RDMA on mlx5_0: set SUMBOX_NCCL=1" in printed
    for told in ("SUMBOX_NCCL=1", "SUMBOX_FORCE=1", "NCCL_IB_DISABLE=1", "NCCL_NET=Socket"):
        tables, printed = look(host, **{"NCCL_IB_DISABLE": "0"} | dict([told.split("=")]))
        assert ("ncclCollNetPlugin_v8" in tables, printed) == (True, "")


def test_it_does_not_trade_an_ipv6_network_for_loopback(lab, look):
    if reason := why_no_namespaces():
        pytest.skip(reason)
    if not Path("/proc/net/if_inet6").exists():
        pytest.skip("this kernel has no IPv6")
    host = IsolatedHost(lab.scope, "gpu01")
    host.sysctl("net/ipv6/conf/default/disable_ipv6", 0)
    host.shell("ip link add eth0 type veth peer eth1", "ip link set eth0 up", "ip link set eth1 up")
    assert look(host) == (OWN | OWN_TUNER, "")

    host.shell("ip address add 2001:db8::1/64 dev eth0 nodad")
    tables, printed = look(host)
    assert tables == {}
    assert "has IPv4" in printed


def test_sumbox_run_keeps_what_the_site_has_set(tmp_path):
    file = tmp_path / "nccl.conf"
    file.write_text("#NCCL_COLLNET_ENABLE=0\nNCCL_NET_PLUGIN=ofi,gib\nNCCL_TUNER_PLUGIN=theirs\n")
    site = {"NCCL_CONF_FILE": str(file), "LD_LIBRARY_PATH": "/opt/lib"}
    added = run_environment(site)
    assert added.pop("LD_LIBRARY_PATH") == f"/opt/lib:{ROOT}/adapters/python/sumbox/nccl"
    assert added == {
        "NCCL_NET_PLUGIN": "sumbox,gib",
        "NCCL_COLLNET_ENABLE": "1",
        "NCCL_NET_PLUGIN_REF_COUNT": "1",
        "SUMBOX_SITE_NCCL_NET_PLUGIN": "ofi",
    }
    assert (
        run_environment(site | {"NCCL_NET_PLUGIN": "mine"})["SUMBOX_SITE_NCCL_NET_PLUGIN"] == "mine"
    )
    assert run_environment(site | run_environment(site)) == {}


def stand_down(environment):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.environ", environment)
        runpy.run_path(str(ROOT / "adapters/python/sumbox/_nccl.py"))["stand_down"]()
    return environment


def test_the_pytorch_backend_can_make_it_stand_aside(look):
    assert look(**stand_down({})) == ({}, "")


@pytest.mark.parametrize(
    "site",
    [
        {},
        {"NCCL_NET_PLUGIN": "none"},
        {"NCCL_NET_PLUGIN": "ofi,gib", "NCCL_COLLNET_ENABLE": "1", "NCCL_TUNER_PLUGIN": "theirs"},
    ],
)
def test_the_pytorch_backend_gives_nccl_the_sites_plugins_back(site):
    site = site | {"NCCL_CONF_FILE": "/dev/null"}
    after = stand_down(stand_down(site | run_environment(site)))
    del after["LD_LIBRARY_PATH"], after["NCCL_NET_PLUGIN_REF_COUNT"]
    assert after == site | {"SUMBOX_NCCL": "0"}
