#pragma once

#include "worker/runtime/settings.hpp"

namespace sumbox {

// Has the box measure the job that `settings` name, and say what limits it. Throws WorkerError.
message::Explanation ask_why(const Settings& settings, const BoxName& box, uint32_t measure_ms);

}  // namespace sumbox
