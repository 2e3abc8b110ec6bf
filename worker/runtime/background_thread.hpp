#pragma once

#include <functional>

namespace sumbox {

// Starts a detached thread that leaves signals to the application's own. Throws WorkerError.
void start_background_thread(const char* name, std::function<void()> body);

}  // namespace sumbox
