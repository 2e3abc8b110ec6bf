// The words that go with a sizing's figures.
#pragma once

#include "report/sizing/sizing.hpp"

namespace sumbox {

std::string verdict_on(const Cluster& cluster, const Sizing& sizing);
std::vector<std::string> notes_on(const Cluster& cluster, const Sizing& sizing);
std::vector<std::string> assumptions_of(const Cluster& cluster);

}  // namespace sumbox
