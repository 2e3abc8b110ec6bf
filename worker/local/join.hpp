#pragma once

#include <memory>

#include "worker/collectives.hpp"
#include "worker/settings.hpp"

namespace sumbox {

// Joins a group. It is local-first if the settings ask for that and some ranks can combine.
std::unique_ptr<Collectives> join_group(const Settings& settings);

}  // namespace sumbox
