#include "worker/nics.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <set>
#include <sstream>

#include "base/setup_error.hpp"
#include "base/text.hpp"
#include "net/interface.hpp"
#include "net/kernel_nic.hpp"
#include "protocol/wire.hpp"
#include "worker/fork_guard.hpp"

namespace sumbox {
namespace {

// Throws the reason why kernel_nics() does not list it.
[[noreturn]] void explain_absence(const std::string& name) {
  require_usable(require_interface(name), 0);
  throw SetupError(fmt::format("interface {} has no IPv4 address: give it one", printable(name)));
}

HostNic describe(const Nic& nic, std::span<const message::PortOffer> ports) {
  const auto& [name, address, rate, is_bond] = nic.identity();
  HostNic described{printable(name), address, rate, is_bond};
  for (size_t port = 0; port < ports.size(); ++port) {
    const std::optional<Nic::Route> route = nic.route_to(ports[port].address);
    if (route && route->mtu >= kMinMtu)
      described.routes.push_back({static_cast<uint8_t>(port), route->mtu, route->has_gateway});
  }
  return described;
}

}  // namespace

Nics find_nics(const Settings& settings) {
  std::vector<std::shared_ptr<Nic>> all = kernel_nics();
  if (settings.ifname.empty()) return {std::move(all)};

  Nics named{.are_named = true};
  std::vector<std::string> faults;
  std::istringstream list(settings.ifname);
  for (std::string name; std::getline(list >> std::ws, name, ',');) {
    const size_t before = named.all.size();
    std::ranges::copy_if(all, std::back_inserter(named.all),
                         [&](const auto& nic) { return nic->identity().name == name; });
    try {
      if (named.all.size() == before) explain_absence(name);
    } catch (const SetupError& error) {
      faults.emplace_back(error.what());
    }
  }
  if (named.all.empty())
    throw SetupError(fmt::format("SUMBOX_IFNAME: {}", fmt::join(faults, "; ")));
  for (const std::string& fault : faults)
    warn_once(fmt::format("SUMBOX_IFNAME: {}; carrying on with the others", fault));
  return named;
}

std::vector<ChosenNic> choose_rails(const Nics& nics, std::span<const message::PortOffer> ports) {
  std::vector<ChosenNic> chosen;
  bool is_any_on_link = false;
  for (const std::shared_ptr<Nic>& nic : nics.all) {
    chosen.push_back({nic, describe(*nic, ports)});
    is_any_on_link |=
        !std::ranges::all_of(chosen.back().routes.routes, &HostNic::Route::has_gateway);
  }
  // A default route would make a rail of the management network.
  for (ChosenNic& each : chosen) {
    if (is_any_on_link && !nics.are_named)
      std::erase_if(each.routes.routes, [](const auto& route) { return route.has_gateway; });
  }

  // One rail for each interface, from the first of its addresses that has a route.
  std::vector<ChosenNic> rails;
  std::set<std::string> names;
  for (const ChosenNic& each : chosen) {
    if (!each.routes.routes.empty() && names.insert(each.routes.name).second) rails.push_back(each);
  }
  for (const ChosenNic& each : chosen) {
    if (nics.are_named && !rails.empty() && !names.contains(each.routes.name))
      warn_once(
          fmt::format("{} has no route to the box's ports, and is left out", each.routes.name));
  }
  if (rails.size() > kMaxRails) {
    std::ranges::stable_sort(rails, std::greater(),
                             [](const ChosenNic& each) { return each.routes.rate; });
    warn_once(fmt::format("{} NICs reach the box and only {} are used: choose with SUMBOX_IFNAME",
                          rails.size(), kMaxRails));
    rails.resize(kMaxRails);
  }
  return rails;
}

void warn_once(const std::string& text) {
  static auto* const given = new std::set<std::string>;
  const auto lock = hold_off_fork();
  if (given->insert(text).second) std::fprintf(stderr, "sumbox: warning: %s\n", text.c_str());
}

}  // namespace sumbox
