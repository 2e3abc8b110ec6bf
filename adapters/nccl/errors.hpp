// How the plugin speaks to NCCL's log, and keeps exceptions out of NCCL.
#pragma once

#include <exception>
#include <string>

#include "adapters/nccl/interface.hpp"

namespace sumbox::nccl {

void set_logger(Logger logger);

// Shown with NCCL_DEBUG=INFO.
void inform(const std::string& text);

// Makes it the text of ncclGetLastError(), and prints it, since by default NCCL prints nothing.
Result report(const std::exception& error) noexcept;

Result guarded(auto&& call) noexcept {
  try {
    call();
    return Result::success;
  } catch (const std::exception& error) {
    return report(error);
  }
}

}  // namespace sumbox::nccl
