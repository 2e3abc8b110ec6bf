"""A box whose af_xdp port shares the host's only interface, and its address, with the kernel."""

import pytest

from cases import assortment
from harness import wait_for_progress
from sumbox_lab.host import wait_until
from sumbox_lab.network import CONTROL_ADDRESS


def pings(host, address):
    return " 3 received" in host.shell(f"ping -c 3 -i 0.01 -W 5 -s 2000 {address}")


def has_program(host):
    return "xdp" in host.shell("ip link show eth0")


@pytest.mark.parametrize("address", [CONTROL_ADDRESS, "198.18.0.200"])
def test_data_ping_and_the_control_connection_share_an_interface(lab, address):
    site = lab.site("af_xdp", one_nic=True)
    assert site.box_host.shell("ls /sys/class/net").split() == ["eth0", "lo"]
    box = lab.box(site, port={"address": f"{address}/24"})
    team, info = lab.joined(box)
    team.check(assortment(info, chunks=500))
    assert [info["multicast"] for info in team.call("info")] == [1, 1, 1]

    team.send("stream", 0.001)
    wait_for_progress(box, "job")
    assert pings(site.workers[0], CONTROL_ADDRESS)
    assert pings(site.workers[0], address)
    assert pings(site.box_host, "198.18.0.2")
    team.stop_stream()

    [port] = box.report("ports")
    frames = port["xdp"]
    assert frames["icmp_to_kernel"] == (9 if address == CONTROL_ADDRESS else 6)
    assert frames["to_port"] > 3 * 500
    assert frames["tcp_to_kernel"] > 0
    assert frames["arp_to_kernel"] > 0
    assert frames["no_socket"] == 0
    assert "to_port" in box.control("ports")


def test_a_killed_box_leaves_the_interface_to_the_kernel_and_can_start_again(lab):
    site = lab.site("af_xdp", workers=2, one_nic=True)
    box = lab.box(site)
    assert has_program(site.box_host)
    box.process.kill()
    box.process.wait()
    wait_until(lambda: not has_program(site.box_host), "the kernel to detach the program")
    assert pings(site.workers[0], CONTROL_ADDRESS)

    team, info = lab.joined(box.start())
    team.check(assortment(info))


def test_a_second_box_on_the_interface_is_refused_and_the_first_runs_on(lab):
    site = lab.site("af_xdp", workers=2, one_nic=True)
    box = lab.box(site)
    second = lab.configure(site, control={"listen": f"{CONTROL_ADDRESS}:7500"}).launch()
    assert second.wait(20) != 0
    assert "port p0: another sumbox process is using eth0" in second.error_output()
    team, info = lab.joined(box)
    team.check(assortment(info))
