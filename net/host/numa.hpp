// Finds which cores and which memory are near the box's NICs.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "net/settings/port_settings.hpp"

namespace sumbox {

// What the kernel tells of the machine. Virtual devices, and machines without NUMA, have no node.
class Numa {
 public:
  explicit Numa(std::filesystem::path sysfs = "/sys") : sysfs_(std::move(sysfs)) {}

  const std::filesystem::path& sysfs() const { return sysfs_; }

  std::optional<unsigned> node_of(unsigned cpu) const;
  std::optional<unsigned> node_of(const PortSettings& port) const;

  // Confines this thread, and those that it starts, to the node's CPUs, so that the memory they
  // touch first is the node's. Does nothing if it may run on none of them.
  void confine_to(unsigned node) const;

 private:
  std::filesystem::path sysfs_;
};

// Those that this thread may run on, in order.
std::vector<unsigned> allowed_cpus();

struct Locality {
  std::optional<unsigned> home;    // the node with the most ports, or else that of the first CPU
  std::vector<unsigned> cpus;      // those at home, then those near another port, then the rest
  std::vector<unsigned> far_cpus;  // those near no port
  std::vector<std::string> warnings;
};

Locality find_locality(const Numa& numa, std::span<const PortSettings> ports,
                       std::span<const unsigned> cpus);

}  // namespace sumbox
