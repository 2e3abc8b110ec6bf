#include <sys/stat.h>

#include <cstdlib>
#include <fstream>

#include "tests/unit/config/topology.hpp"

using namespace sumbox;

namespace {

constexpr std::string_view kSmallest = R"(version: 1
control: {listen: 127.0.0.1:7400}
ports: [{name: lo, driver: socket, address: 127.0.0.1}]
)";

void check_settings(const Config& config) {
  CHECK(to_string(config.listen) == "198.18.0.100:7400");
  CHECK(config.admin_socket == "/run/box/admin.sock");
  CHECK(config.metrics == Endpoint{{0x7f000001}, 7401});
  CHECK(config.state_dir == "etc/state");
  CHECK(config.require_token);
  CHECK(config.max_connections == 500);
  CHECK(config.cores == std::vector<unsigned>{2, 3});
  CHECK(config.memory == 1'073'741'824);
  CHECK(config.engine == EngineKind::cpu);
  CHECK(config.servers.at(0).name == "gpu01");
  CHECK(to_string(config.servers.at(0).links.at(0).address) == "198.18.0.1");
  CHECK(config.servers.at(0).links.at(0).rate == Rate{2'500'000'000});
}

void check_ports(const std::vector<PortSettings>& ports) {
  REQUIRE(ports.size() == 2);
  CHECK(ports[0].name == "p0");
  CHECK(ports[0].driver == Driver::af_packet);
  CHECK(ports[0].device == "eth1");
  CHECK(to_string(ports[0].address) == "198.18.0.200/24");
  CHECK(ports[0].udp_port == 8000);
  CHECK(ports[0].mtu == 9000);
  CHECK(ports[0].rate == Rate{10'000'000'000});
  CHECK_FALSE(ports[0].multicast);
  CHECK(ports[0].gateway == Ipv4{0xc61200fe});
  CHECK(ports[0].vlan == 100);
  CHECK(ports[0].dscp == 46);
  CHECK(ports[1].device == "0000:3b:00.1");
  CHECK(ports[1].udp_port == 7400);
  CHECK(ports[1].mtu == 1500);
}

void check_tenants(const std::vector<Tenant>& tenants) {
  REQUIRE(tenants.size() == 2);
  CHECK(tenants[0].name == "vision");
  CHECK(tenants[0].token == "from etc/vision.token");
  CHECK(tenants[0].weight == 2);
  CHECK(tenants[0].min == Rate{1'000'000'000});
  CHECK(tenants[0].max == Rate{8'000'000'000});
  CHECK(tenants[0].max_memory == 2'147'483'648);
  CHECK(tenants[1].token == "hunter2");
  CHECK(tenants[1].max.is_unlimited());
  CHECK(tenants[1].max_groups == 7);
  CHECK(tenants[1].max_connections == 70);
}

void check_means_the_topology(const std::string& text) {
  CAPTURE(text);
  const Config config = read(text);
  check_settings(config);
  check_ports(config.ports);
  check_tenants(config.tenants);
}

std::string with_each_byte(std::string (*rewrite)(char)) {
  std::string text;
  for (const char c : kTopology) text += rewrite(c);
  return text;
}

struct ScratchFolder {
  std::filesystem::path path;

  ScratchFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "sumbox-config-XXXXXX";
    REQUIRE(mkdtemp(pattern.data()) != nullptr);
    path = pattern;
  }
  ~ScratchFolder() { std::filesystem::remove_all(path); }

  void write(const char* name, std::string_view text) const { std::ofstream(path / name) << text; }
};

}  // namespace

TEST_CASE("cores poll only where the topology asks for it") {
  CHECK(!read(kTopology).polling);
  CHECK(!read(changed("memory: 1GiB", "scheduling: adaptive")).polling);
  CHECK(read(changed("memory: 1GiB", "scheduling: polling")).polling);
  check_contains(refusal_of(changed("memory: 1GiB", "scheduling: poling")),
                 "did you mean polling?");
}

TEST_CASE("every key is read") { check_means_the_topology(std::string(kTopology)); }

TEST_CASE("line ends and encodings change nothing") {
  check_means_the_topology("\xef\xbb\xbf" + std::string(kTopology));
  check_means_the_topology(
      with_each_byte([](char c) { return c == '\n' ? "\r\n" : std::string{c}; }));
  check_means_the_topology(
      with_each_byte([](char c) { return std::string{c == '\n' ? '\r' : c}; }));
  check_means_the_topology("\xff\xfe" + with_each_byte([](char c) { return std::string{c, 0}; }));
  check_means_the_topology("\xfe\xff" + with_each_byte([](char c) { return std::string{0, c}; }));
  check_means_the_topology(changed("70\n", "70"));
}

TEST_CASE("ordinary spellings change nothing") {
  check_means_the_topology(changed("version: 1", "%YAML 1.2\n---\nversion: \"1\""));
  check_means_the_topology(changed("70\n", "70\n...\n"));
  check_means_the_topology(changed("70\n", "70\n---\n# nothing more\n"));
  check_means_the_topology(changed("mtu: 9000", "mtu: '9000'"));
  check_means_the_topology(changed("mtu: 9000", "mtu: !!int 9000.0"));
  check_means_the_topology(changed("10gbit", "10 Gbit"));
  check_means_the_topology(changed("engine: cpu", "engine: CPU"));
  check_means_the_topology(changed("multicast: off", "multicast: false"));
  check_means_the_topology(changed("token: hunter2", "token: |\n      hunter2"));
}

TEST_CASE("a section's own keys beat merged ones, and earlier merges beat later") {
  const std::string anchors = changed("ports:",
                                      "x-a: &a {mtu: 9000, vlan: 1}\n"
                                      "x-b: &b {mtu: 2000, <<: {rate: 10gbit}}\nports:");
  check_means_the_topology(changed("mtu: 9000\n    rate: 10gbit", "<<: [*a, *b]", anchors));
}

TEST_CASE("a loopback box needs no token and takes jumbo frames") {
  const Config config = read(std::string(kSmallest) + "dataplane:\nservers:\ntenants: []\n");
  CHECK_FALSE(config.require_token);
  CHECK(config.admin_socket == "/run/sumbox/admin.sock");
  CHECK(config.cores.empty());
  CHECK(config.engine == EngineKind::automatic);
  CHECK(config.gpus.empty());
  CHECK(read(changed("engine: cpu", "devices: [2, 0]")).gpus == std::vector{2, 0});
  CHECK(config.ports.at(0).mtu == 9000);
  CHECK(config.ports.at(0).udp_port == 7400);
  CHECK(config.ports.at(0).multicast);
  CHECK_FALSE(config.ports.at(0).rate);
  CHECK(read(changed("127.0.0.1}", "198.18.0.9}", kSmallest)).ports.at(0).mtu == 1500);
}

TEST_CASE("ports that share a subnet multicast only where they are told to") {
  const auto with_second = [](const std::string& rest) {
    return read(changed("127.0.0.1}", "10.0.0.1/24}, {name: p1, driver: socket, address: " + rest,
                        kSmallest))
        .ports;
  };
  CHECK(with_second("10.0.1.1/24}")[0].multicast);
  CHECK_FALSE(with_second("10.0.0.2/24}")[1].multicast);
  CHECK_FALSE(with_second("10.0.0.2/24, multicast: on}")[0].multicast);
  CHECK(with_second("10.0.0.2/24, multicast: on}")[1].multicast);
  CHECK(with_second("10.0.0.2/24, multicast: true}")[1].multicast);
}

TEST_CASE("any other box needs a token unless it says otherwise") {
  check_contains(refusal_of(changed("127.0.0.1:", "0.0.0.0:", kSmallest)), ":2: tenants: ");
  CHECK_FALSE(
      read(changed("{listen: 127.0.0.1", "{auth: none, listen: 0.0.0.0", kSmallest)).require_token);
}

TEST_CASE("socket ports share an address only where their lanes do not meet") {
  const std::string two =
      changed("}]", "}, {name: b, driver: socket, address: 127.0.0.1, udp_port: 7401}]", kSmallest);
  CHECK(read(two).ports.size() == 2);
  check_contains(refusal_of(two + "dataplane: {cores: [0, 1]}"), "at least 2 apart");
}

TEST_CASE("the examples are valid") {
  const ScratchFolder folder;
  folder.write("vision.token", "one");
  folder.write("speech.token", "two");
  std::filesystem::copy(SUMBOX_EXAMPLES, folder.path);
  for (const char* name :
       {"loopback.yaml", "one-nic.yaml", "cluster.yaml", "direct.yaml", "pool.yaml"}) {
    CHECK(error_from([&] { load_config(folder.path / name); }) == "accepted");
  }
}

TEST_CASE("a token file is one line, found beside the topology") {
  const ScratchFolder folder;
  folder.write("box.yaml", kTopology);
  const auto load = [&] { return load_config(folder.path / "box.yaml"); };
  check_contains(error_from(load), "box.yaml:31: tenants[0].token_file: ");
  check_contains(error_from(load), "vision.token: No such file");

  folder.write("vision.token", "\xef\xbb\xbf secret \r\n");
  CHECK(load().tenants.at(0).token == "secret");
  folder.write("vision.token", "\n");
  check_contains(error_from(load), "empty");
  folder.write("vision.token", "one\ntwo\n");
  check_contains(error_from(load), "one line");

  std::filesystem::remove(folder.path / "vision.token");
  REQUIRE(mkfifo((folder.path / "vision.token").c_str(), 0600) == 0);
  check_contains(error_from(load), "not a regular file");
}

TEST_CASE("a topology that cannot be read says why") {
  const ScratchFolder folder;
  folder.write("huge.yaml", std::string(kMiB + 1, '#'));
  check_contains(error_from([&] { load_config(folder.path / "huge.yaml"); }), "larger than 1 MiB");
  check_contains(error_from([&] { load_config(folder.path / "none.yaml"); }), "No such file");
  check_contains(error_from([&] { load_config(folder.path); }), "Is a directory");
}
