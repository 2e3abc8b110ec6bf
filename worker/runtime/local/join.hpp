#pragma once

#include <memory>

#include "worker/runtime/collectives.hpp"
#include "worker/runtime/settings.hpp"

namespace sumbox {

// Joins a group. It is local-first if the settings ask for that and some ranks can combine.
std::unique_ptr<Collectives> join_group(const Settings& settings);

}  // namespace sumbox
