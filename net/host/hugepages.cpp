#include "net/host/hugepages.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <map>

#include "net/host/sysfs.hpp"

namespace sumbox {
namespace {

HugepageShortage count_hugepages(const Numa& numa, std::optional<unsigned> node) {
  const std::string folder =
      node ? fmt::format("devices/system/node/node{}/hugepages", *node) : "kernel/mm/hugepages";
  HugepageShortage count{.node = node, .count_file = folder + "/hugepages-2048kB/nr_hugepages"};
  for (const std::string& size : sysfs::names_in(numa.sysfs() / folder)) {  // hugepages-2048kB
    const uint64_t page_bytes = kKiB * std::atoll(size.c_str() + size.find('-') + 1);
    const std::filesystem::path pages = numa.sysfs() / folder / size;
    count.free_bytes += page_bytes * sysfs::number_in(pages / "free_hugepages").value_or(0);
    count.reserved_bytes += page_bytes * sysfs::number_in(pages / "nr_hugepages").value_or(0);
  }
  return count;
}

}  // namespace

std::vector<HugepageShortage> find_hugepage_shortages(const Numa& numa,
                                                      std::optional<unsigned> home,
                                                      std::span<const PortSettings> ports,
                                                      uint64_t heap_bytes) {
  constexpr uint64_t kBytesForEachNic = 64 * kMiB;
  std::map<std::optional<unsigned>, uint64_t> wanted = {{home, heap_bytes}};
  for (const PortSettings& port : ports) {
    if (port.driver != Driver::pci) continue;
    const std::optional<unsigned> node = numa.node_of(port);
    if (node && node != home) wanted[node] += kBytesForEachNic;
  }
  std::vector<HugepageShortage> shortages;
  for (const auto& [node, bytes] : wanted) {
    HugepageShortage count = count_hugepages(numa, node);
    count.wanted_bytes = round_up(bytes, kHugepageBytes);
    if (count.free_bytes < count.wanted_bytes) shortages.push_back(count);
  }
  return shortages;
}

}  // namespace sumbox
