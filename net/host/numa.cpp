#include "net/host/numa.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <cstdio>

#include "base/setup_error.hpp"
#include "net/host/interface.hpp"
#include "net/host/sysfs.hpp"

namespace sumbox {
namespace {

// Below sysfs, or empty. A port that cannot be found is reported when it is opened.
std::string device_folder(const PortSettings& port) {
  if (port.driver == Driver::memif) return "";
  if (port.driver == Driver::pci) return "bus/pci/devices/" + port.device;
  try {
    const std::string interface = port.driver == Driver::socket
                                      ? require_interface_with(port.address.address).name
                                      : port.device;
    return "class/net/" + interface + "/device";
  } catch (const SetupError&) {
    return "";
  }
}

}  // namespace

std::optional<unsigned> Numa::node_of(unsigned cpu) const {
  const auto folder = sysfs_ / fmt::format("devices/system/cpu/cpu{}", cpu);
  for (const std::string& name : sysfs::names_in(folder)) {
    unsigned node = 0;
    if (std::sscanf(name.c_str(), "node%u", &node) == 1) return node;
  }
  return std::nullopt;
}

std::optional<unsigned> Numa::node_of(const PortSettings& port) const {
  const std::string folder = device_folder(port);
  if (folder.empty()) return std::nullopt;
  // A virtio NIC hangs below the PCI device that has the file.
  for (const char* file : {"numa_node", "../numa_node"}) {
    const int64_t node = sysfs::number_in(sysfs_ / folder / file).value_or(-1);
    if (node >= 0) return node;
  }
  return std::nullopt;
}

void Numa::confine_to(unsigned node) const {
  cpu_set_t cpus{};
  for (const unsigned cpu : allowed_cpus()) {
    if (node_of(cpu) == node) CPU_SET(cpu, &cpus);
  }
  sched_setaffinity(0, sizeof cpus, &cpus);  // refuses an empty set
}

std::vector<unsigned> allowed_cpus() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

Locality find_locality(const Numa& numa, std::span<const PortSettings> ports,
                       std::span<const unsigned> cpus) {
  Locality locality{.cpus = {cpus.begin(), cpus.end()}};
  std::vector<unsigned> port_nodes;
  for (const PortSettings& port : ports) {
    if (const std::optional<unsigned> node = numa.node_of(port)) port_nodes.push_back(*node);
  }
  const auto ports_on = [&](std::optional<unsigned> node) {
    return std::count(port_nodes.begin(), port_nodes.end(), node);
  };
  if (!port_nodes.empty()) {
    locality.home = std::ranges::max(port_nodes, {}, ports_on);
  } else if (!cpus.empty()) {
    locality.home = numa.node_of(cpus.front());
  }
  std::ranges::stable_sort(locality.cpus, std::greater{}, [&](unsigned cpu) {
    const std::optional<unsigned> node = numa.node_of(cpu);
    return std::pair(node == locality.home, ports_on(node));
  });

  std::vector<unsigned>& far = locality.far_cpus;
  for (const unsigned cpu : cpus) {
    const std::optional<unsigned> node = numa.node_of(cpu);
    if (node && !port_nodes.empty() && ports_on(node) == 0) far.push_back(cpu);
  }
  if (!far.empty()) {
    locality.warnings.push_back(fmt::format(
        "dataplane.cores: no port is on the NUMA node of CPU {}, so packets cross between nodes: "
        "choose CPUs of node {}, which `lscpu` lists",
        fmt::join(far, ", "), *locality.home));
  }
  return locality;
}

}  // namespace sumbox
