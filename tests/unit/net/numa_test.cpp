#include "net/host/numa.hpp"

#include <doctest/doctest.h>
#include <sched.h>

#include <fstream>
#include <thread>

namespace sumbox {
namespace {

// The files of a machine with CPUs 0 and 1 on node 0, 2 and 3 on node 1, and 4 and 5 on node 2.
class FakeSysfs {
 public:
  FakeSysfs() {
    std::string name = std::filesystem::temp_directory_path() / "sysfs-XXXXXX";
    REQUIRE(mkdtemp(name.data()) != nullptr);
    root_ = name;
    for (unsigned cpu = 0; cpu < 6; ++cpu) put_cpu(cpu, cpu / 2);
    write("bus/pci/devices/0000:3b:00.0/numa_node", "1");
    write("class/net/eth1/device/numa_node", "2");
    write("class/net/eth2/device/numa_node", "-1");
    write("devices/pci0/numa_node", "2");
    write("devices/pci0/virtio0/status", "");
    write("class/net/lo/mtu", "");
    std::filesystem::create_symlink(root_ / "devices/pci0/virtio0", root_ / "class/net/lo/device");
  }
  ~FakeSysfs() { std::filesystem::remove_all(root_); }

  void put_cpu(unsigned cpu, unsigned node) const {
    const std::string folder = "devices/system/cpu/cpu" + std::to_string(cpu);
    std::filesystem::remove_all(root_ / folder);
    write(folder + "/online", "1");
    write(folder + "/node" + std::to_string(node) + "/cpulist", "");
  }
  Numa numa() const { return Numa(root_); }
  Locality locality(const std::vector<PortSettings>& ports, std::vector<unsigned> cpus) const {
    return find_locality(numa(), ports, cpus);
  }

 private:
  void write(const std::string& file, const char* text) const {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text << '\n';
  }

  std::filesystem::path root_;
};

const PortSettings kOnNode1{.driver = Driver::pci, .device = "0000:3b:00.0"};
const PortSettings kOnNode2{.driver = Driver::af_xdp, .device = "eth1"};
const PortSettings kOnNoNode{.driver = Driver::af_packet, .device = "eth2"};

TEST_CASE("a port's node is found by its device, or by the interface that has its address") {
  const FakeSysfs sysfs;
  const Numa numa = sysfs.numa();
  CHECK(numa.node_of(kOnNode1) == 1U);
  CHECK(numa.node_of(kOnNode2) == 2U);
  CHECK(numa.node_of(PortSettings{.address = {{0x7f000001}}}) == 2U);
  CHECK(!numa.node_of(kOnNoNode));
  CHECK(!numa.node_of(PortSettings{.address = {{0xc0000201}}}));
  CHECK(!numa.node_of(PortSettings{.driver = Driver::memif, .device = "eth1"}));
  CHECK(!numa.node_of(6));
}

TEST_CASE("the CPUs nearest to most ports come first, and those near none are named") {
  const FakeSysfs sysfs;
  const Locality locality = sysfs.locality({kOnNode1, kOnNode2, kOnNode2}, {0, 3, 5, 1, 4});
  CHECK(locality.home == 2U);
  CHECK(locality.cpus == std::vector<unsigned>{5, 4, 3, 0, 1});
  REQUIRE(locality.warnings.size() == 1);
  CHECK(locality.warnings[0].find("CPU 0, 1, so") != std::string::npos);
  CHECK(locality.warnings[0].find("CPUs of node 2") != std::string::npos);
  CHECK(sysfs.locality({kOnNode1, kOnNode2}, {4, 2}).warnings.empty());
}

TEST_CASE("where no port has a node, the first CPU's is home and none is far") {
  const FakeSysfs sysfs;
  const Locality locality = sysfs.locality({kOnNoNode}, {2, 0, 3});
  CHECK(locality.home == 1U);
  CHECK(locality.cpus == std::vector<unsigned>{2, 3, 0});
  CHECK(locality.warnings.empty());
  CHECK(!sysfs.locality({kOnNoNode}, {}).home);
}

TEST_CASE("a thread is confined to a node only if it may run there") {
  const FakeSysfs sysfs;
  std::jthread([&] {
    const auto allowed_cpus = [] {
      cpu_set_t cpus{};
      sched_getaffinity(0, sizeof cpus, &cpus);
      return CPU_COUNT(&cpus);
    };
    const int at_first = allowed_cpus();
    const int cpu = sched_getcpu();
    sysfs.put_cpu(cpu, 7);
    sysfs.numa().confine_to(8);
    CHECK(allowed_cpus() == at_first);
    sysfs.numa().confine_to(7);
    CHECK(allowed_cpus() == 1);
    CHECK(sched_getcpu() == cpu);
  }).join();
}

}  // namespace
}  // namespace sumbox
