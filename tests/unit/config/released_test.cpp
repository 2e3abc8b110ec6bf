// Files of release 0.1.0 must go on opening whole. Its sumboxd wrote released/state/policy.yaml.
#include <doctest/doctest.h>

#include "control/config/config.hpp"
#include "control/config/tenant_policies.hpp"

namespace sumbox {
namespace {

const std::filesystem::path kReleased = SUMBOX_RELEASED;

Config released_topology() { return load_config(kReleased / "topology.yaml"); }

TEST_CASE("a released topology's control, dataplane and reduce sections open whole") {
  const Config config = released_topology();
  CHECK(to_string(config.listen) == "198.18.0.100:7500");
  CHECK(config.admin_socket == "/run/box/admin.sock");
  CHECK_FALSE(config.require_token);
  CHECK(config.max_connections == 500);
  CHECK(to_string(config.metrics.value_or(Endpoint{})) == "127.0.0.1:7501");
  CHECK(config.state_dir == kReleased / "state");
  CHECK(config.cores == std::vector<unsigned>{2, 3});
  CHECK(config.polling);
  CHECK(config.memory == uint64_t{3} << 30);
  CHECK(config.engine == EngineKind::cuda);
  CHECK(config.gpus == std::vector{1, 0});
}

TEST_CASE("a released topology's ports open whole") {
  const auto describe = [](const PortSettings& port) {
    return port.name + " " + name_of(port.driver) + " " + port.device + " " +
           to_string(port.address) + " udp " + std::to_string(port.udp_port) + " mtu " +
           std::to_string(port.mtu) + (port.multicast ? " multicast" : "");
  };
  const std::vector<PortSettings> ports = released_topology().ports;
  REQUIRE(ports.size() == 5);
  CHECK(describe(ports[0]) == "nic pci 0000:3b:00.1 198.18.0.200/24 udp 8000 mtu 9000 multicast");
  CHECK(describe(ports[1]) == "xdp af_xdp eth1 198.18.1.200/24 udp 7500 mtu 3000 multicast");
  CHECK(describe(ports[2]) == "packet af_packet eth2 198.18.2.200/23 udp 7500 mtu 1500");
  CHECK(describe(ports[3]) ==
        "memory memif /run/box/memif.sock 198.18.4.200/24 udp 7500 mtu 1500 multicast");
  CHECK(describe(ports[4]) == "kernel socket  198.18.5.200/32 udp 7500 mtu 1500 multicast");
  CHECK(ports[0].rate == Rate{100'000'000'000});
  CHECK(ports[0].switch_queries);
  CHECK(ports[0].gateway == parse_ipv4("198.18.0.254"));
  CHECK(ports[0].vlan == 100);
  CHECK(ports[0].dscp == 46);
}

TEST_CASE("a released topology's servers and tenants open whole") {
  const Config config = released_topology();
  REQUIRE(config.servers.size() == 1);
  CHECK(config.servers[0].name == "gpu01");
  const std::vector<ServerLink>& links = config.servers[0].links;
  REQUIRE(links.size() == 2);
  CHECK(to_string(links[0].address) == "198.18.0.1");
  CHECK(links[0].rate == Rate{25'000'000'000});
  CHECK(to_string(links[1].address) == "198.18.1.1");
  CHECK(links[1].rate == Rate{2'500'000'000});
  CHECK(config.tenants == std::vector<Tenant>{{.name = "vision",
                                               .token = "0123456789abcdef",
                                               .weight = 2.5,
                                               .min = {1'000'000'000},
                                               .max = {8'000'000'000},
                                               .max_memory = uint64_t{2} << 30,
                                               .max_groups = 7,
                                               .max_connections = 70},
                                              {.name = "speech", .token = "hunter2"}});
}

TEST_CASE("a released box's saved policy opens whole, over its topology") {
  PolicyFile file(kReleased / "state");
  CHECK(file.load() == Overrides{{"vision", {0.25, Rate{1'500'000'000}, Rate::unlimited()}},
                                 {"speech", {.max = Rate{300'000'000}}},
                                 {"gone \"視覚\"", {.weight = 7}}});
  CHECK_FALSE(file.damage());

  const Config config = released_topology();
  const std::vector<Tenant> tenants = TenantPolicies(config, {Rate{100'000'000'000}}).tenants();
  CHECK(tenants.at(0).weight == 0.25);
  CHECK(tenants.at(0).min == Rate{1'500'000'000});
  CHECK(tenants.at(0).max.is_unlimited());
  CHECK(tenants.at(1).max == Rate{300'000'000});
}

}  // namespace
}  // namespace sumbox
