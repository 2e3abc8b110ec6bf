#pragma once

#include "control/rates/claims.hpp"

namespace sumbox {

// The weighted max-min fair rates. As a level rises from zero, each tenant gets the greater of its
// minimum and its weight times the level, and splits that evenly between its jobs, and each job's
// between its claims. A claim stops rising when it has its demand, or one of its resources is full.
// Minimums come first, and if they do not fit they shrink in proportion.
std::vector<Portion> fair_shares(const Claims& claims);

}  // namespace sumbox
