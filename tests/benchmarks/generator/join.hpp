#pragma once

#include "control_links.hpp"
#include "group.hpp"

namespace sumbox::generator {

// Takes every rank of a new group through joining and probing, on a box with one lane and one port.
// Their connections go to `heartbeats`.
LoadGroup::Terms join_group(Endpoint box, const std::string& job, uint32_t ranks, Cable& cable,
                            Heartbeats& heartbeats);

}  // namespace sumbox::generator
