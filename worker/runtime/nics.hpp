#pragma once

#include <memory>
#include <span>
#include <vector>

#include "net/nic.hpp"
#include "worker/core/io/io.hpp"
#include "worker/runtime/log.hpp"
#include "worker/runtime/settings.hpp"

namespace sumbox {

// The NICs that a group may use.
struct Nics {
  std::vector<std::shared_ptr<Nic>> all;
  bool are_named = false;  // by the user, who then hears of each that is left out
};

// Those that the settings name, or else all. Throws a SetupError if none that is named can be used.
Nics find_nics(const Settings& settings);

struct ChosenNic {
  std::shared_ptr<Nic> nic;
  RankNic routes;
};

// The ones to make rails of: at most kMaxRails, each with a route to some port.
std::vector<ChosenNic> choose_rails(const Nics& nics, std::span<const message::PortOffer> ports);

}  // namespace sumbox
