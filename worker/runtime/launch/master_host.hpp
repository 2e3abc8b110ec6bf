#pragma once

#include <string>

#include "worker/runtime/settings.hpp"

namespace sumbox {

// The same text for a host's name and its address, and on the host itself for localhost too.
std::string identify_master_host(const std::string& spelling, const BoxName& box);

}  // namespace sumbox
