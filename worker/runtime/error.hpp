#pragma once

#include <stdexcept>
#include <string>

#include "protocol/messages.hpp"

namespace sumbox {

// Carries a status out to the C API, which turns it into a return value.
struct WorkerError : std::runtime_error {
  WorkerError(Status cause, const std::string& text) : runtime_error(text), status(cause) {}
  explicit WorkerError(const Failure& failure) : WorkerError(failure.status, failure.text) {}

  Status status;
};

// Its what(), but in a user's words where memory has run out. This allocates nothing.
const char* explain(const std::exception& error) noexcept;

// For a system call that has just failed.
[[noreturn]] void throw_system_error(const char* doing);

}  // namespace sumbox
