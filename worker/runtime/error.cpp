#include "worker/runtime/error.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <new>

#include "net/host/shortage.hpp"

namespace sumbox {

const char* explain(const std::exception& error) noexcept {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr
             ? "this process is out of memory: free some, or raise ulimit -v or the job's limit"
             : error.what();
}

void throw_system_error(const char* doing) {
  const int error = errno;
  throw WorkerError(Status::system, fmt::format("cannot {}: {}", doing, explain_errno(error)));
}

}  // namespace sumbox
