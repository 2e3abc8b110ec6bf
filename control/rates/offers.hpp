#pragma once

#include <span>

#include "control/rates/claims.hpp"

namespace sumbox {

// What a claim could have if it wanted all it can get. A group is held to this and not to its
// demand, so one that wakes up has its share before anybody has measured anything.
struct Offer {
  Portion portion;
  double enforced = kNoLimit;    // the same rate, but for resources that it is the sole user of
  double headroom = kNoLimit;    // by what factor everybody could grow on its shared resources
  bool bound_is_shared = false;  // another job has some of that resource
};

// `portions` are the fair shares. A claim that was denied some of its demand is offered what it
// has. For the others, solving the problem again for each would take too long: they are offered
// what is spare, or their part beside those who want more, whichever is greater. That is exact
// where one resource binds and nobody has a minimum.
std::vector<Offer> offers_for(const Claims& claims, std::span<const Portion> portions);

}  // namespace sumbox
