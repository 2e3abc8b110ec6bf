#pragma once

#include "control/config.hpp"

namespace sumbox {

// Runs the box until SIGTERM or SIGINT. Throws SetupError if it cannot start.
void serve(Config config);

}  // namespace sumbox
