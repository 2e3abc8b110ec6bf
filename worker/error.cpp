#include "worker/error.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>

namespace sumbox {

void throw_system_error(const char* doing) {
  const int error = errno;
  throw WorkerError(Status::system,
                    fmt::format("cannot {}: {}{}", doing, std::generic_category().message(error),
                                error == EMFILE ? ": raise the limit with ulimit -n" : ""));
}

}  // namespace sumbox
