#include "worker/runtime/background_thread.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <system_error>
#include <thread>

#include "worker/runtime/error.hpp"
#include "worker/runtime/signals_blocked.hpp"

namespace sumbox {

void start_background_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked inherited_by_the_thread;
  try {
    std::thread([name, run = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      run();
    }).detach();
  } catch (const std::system_error& error) {
    throw WorkerError(Status::system,
                      fmt::format("cannot start a thread: {}: this process is out of memory or of "
                                  "threads: check ulimit -v and ulimit -u",
                                  error.code().message()));
  }
}

}  // namespace sumbox
