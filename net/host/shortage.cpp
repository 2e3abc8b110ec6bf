#include "net/host/shortage.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>

namespace sumbox {
namespace {

// Null for an error that is no shortage.
const char* advice_for(int error) {
  switch (error) {
    case EMFILE:
      return "this process is out of descriptors: raise the limit with ulimit -n";
    case ENFILE:
      return "this host is out of descriptors: raise fs.file-max";
    case ENOMEM:
      return "this process is out of memory: free some, or raise ulimit -v or the job's limit";
    default:
      return nullptr;
  }
}

}  // namespace

std::string explain_errno(int error) {
  const std::string text = std::generic_category().message(error);
  const char* const advice = advice_for(error);
  return advice != nullptr ? text + ": " + advice : text;
}

void throw_if_shortage(std::string_view doing) {
  if (const int error = errno; advice_for(error) != nullptr)
    throw Shortage(fmt::format("cannot {}: {}", doing, explain_errno(error)));
}

}  // namespace sumbox
