// Which changes to the topology a running box cannot follow.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "control/config/config.hpp"

namespace sumbox {

class Section;

// Everything in the file but its tenants and servers. Going by the file and not by Config's fields,
// no key can be forgotten.
std::map<std::string, std::string> fixed_settings_of(const Section& top);

// The keys that differ, as in "ports[0].mtu". An entry that only one list has is named as a whole.
std::vector<std::string> keys_that_need_a_restart(const Config& running, const Config& next);

}  // namespace sumbox
