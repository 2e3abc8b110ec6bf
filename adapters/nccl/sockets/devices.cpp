#include "adapters/nccl/sockets/devices.hpp"

#include <algorithm>
#include <climits>
#include <fstream>
#include <sstream>

#include "net/host/interface.hpp"
#include "net/host/route.hpp"
#include "net/host/sysfs.hpp"
#include "worker/runtime/box_address.hpp"
#include "worker/runtime/variables.hpp"

namespace sumbox::nccl {
namespace {

// Prefixes with commas between. "^" in front turns the list round, and then "=" asks for whole
// names.
bool matches(std::string_view pattern, const std::string& name) {
  const auto take = [&](char mark) {
    const bool is_there = pattern.starts_with(mark);
    pattern.remove_prefix(is_there ? 1 : 0);
    return is_there;
  };
  const bool is_negated = take('^');
  const bool is_exact = take('=');
  std::istringstream words{std::string(pattern)};
  for (std::string word; std::getline(words, word, ',');) {
    word = word.substr(0, word.find(':'));
    if (!word.empty() && (is_exact ? name == word : name.starts_with(word))) return !is_negated;
  }
  return is_negated;
}

// The clouds limit each flow, so NCCL has other defaults for their NICs.
Striping striping_for(const std::filesystem::path& pci_path) {
  constexpr int kAmazon = 0x1d0f, kGoogle = 0x1ae0, kMaxThreads = 16, kMaxSockets = 64;
  const auto vendor = pci_path.empty() ? std::nullopt : sysfs::number_in(pci_path / "vendor");
  const int usual_threads = vendor == kAmazon ? 2 : vendor == kGoogle ? 4 : 0;
  const int threads =
      std::min(nccl_number("NCCL_SOCKET_NTHREADS").value_or(usual_threads), kMaxThreads);
  const int each = nccl_number("NCCL_NSOCKS_PERTHREAD").value_or(vendor == kAmazon ? 8 : 1);
  if (threads == 0 || each == 0) return {};
  return {static_cast<uint8_t>(threads),
          static_cast<uint8_t>(threads * std::min(each, kMaxSockets / threads))};
}

std::vector<Device> devices_matching(std::string_view pattern) {
  constexpr Rate kUnlessReported{10'000'000'000};
  std::vector<Device> devices;
  for (const InterfaceAddress& own : list_ipv4_addresses()) {
    const std::optional<Interface> interface = find_interface(own.interface);
    if (!interface || !interface->carrier || !matches(pattern, own.interface)) continue;
    if (std::ranges::count(devices, own.interface, &Device::name) > 0) continue;
    std::error_code is_virtual;
    const auto pci_path =
        std::filesystem::canonical("/sys/class/net/" + own.interface + "/device", is_virtual);
    const Rate speed = speed_of(*interface).value_or(kUnlessReported);
    devices.push_back({own.interface, pci_path, own.address,
                       static_cast<int>(speed.bits_per_second / 1'000'000),
                       striping_for(pci_path)});
  }
  return devices;
}

bool has_global_ipv6(std::string_view pattern) {
  std::ifstream table("/proc/net/if_inet6");
  for (std::string address, index, prefix, scope, flags, name;
       table >> address >> index >> prefix >> scope >> flags >> name;) {
    if (scope == "00" && matches(pattern, name)) return true;
  }
  return false;
}

// A pattern for the interface on the subnet of NCCL_COMM_ID, which is a host and a port.
std::string towards_first_rank() {
  const std::string id = from_environment("NCCL_COMM_ID").value_or("");
  if (id.empty()) return "";
  const BoxAddress::Answer answer = BoxAddress({id.substr(0, id.find(':'))}).latest();
  const auto* endpoint = std::get_if<Endpoint>(&answer);
  const auto route = endpoint != nullptr ? find_route(endpoint->address) : std::nullopt;
  return route && !route->has_gateway ? "=" + require_interface_with(route->source).name : "";
}

}  // namespace

std::optional<int> nccl_number(const char* name) {
  const std::optional<std::string> text = from_environment(name);
  const long number = text ? std::strtol(text->c_str(), nullptr, 0) : -1;
  return number < 0 ? std::nullopt : std::optional<int>(std::min<long>(number, INT_MAX));
}

std::vector<Device> find_devices() {
  const std::optional<std::string> family = from_environment("NCCL_SOCKET_FAMILY");
  if (family == "AF_INET6") return {};
  if (const auto named = from_environment("NCCL_SOCKET_IFNAME")) return devices_matching(*named);
  const std::vector<std::string> patterns{
      "ib", towards_first_rank(), "^docker,lo,virbr", "docker", "lo", "virbr"};
  for (const std::string& pattern : patterns) {
    if (auto devices = devices_matching(pattern); !devices.empty()) return devices;
    // NCCL would stop here. What comes later, such as Docker's bridge, leads to no other server.
    if (family != "AF_INET" && has_global_ipv6(pattern)) break;
  }
  return {};
}

}  // namespace sumbox::nccl
