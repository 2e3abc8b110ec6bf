#pragma once

#include "control/config/config.hpp"

namespace sumbox {

// Runs the box until SIGTERM or SIGINT. SIGHUP reads `file` again. Throws SetupError if it
// cannot start.
void serve(const std::filesystem::path& file, Config config);

}  // namespace sumbox
