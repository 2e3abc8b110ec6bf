#include "adapters/nccl/errors.hpp"

#include <atomic>
#include <utility>

#include "base/text.hpp"
#include "worker/runtime/error.hpp"
#include "worker/runtime/log.hpp"

namespace sumbox::nccl {
namespace {

std::atomic<Logger> nccl_logger = nullptr;

void log_to_nccl(LogLevel level, const char* text) {
  constexpr unsigned long kInitAndNet = 0x11;
  if (const Logger logger = nccl_logger)
    logger(level, level == LogLevel::warn ? ~0UL : kInitAndNet, "sumbox", 0, "sumbox: %s", text);
}

Result result_of(const std::exception& error) {
  const auto* known = dynamic_cast<const WorkerError*>(&error);
  if (known == nullptr || known->status == Status::system) return Result::system_error;
  const bool is_misuse = known->status == Status::invalid || known->status == Status::mismatch;
  return is_misuse ? Result::invalid_usage : Result::remote_error;
}

}  // namespace

void set_logger(Logger logger) { nccl_logger = logger; }

void inform(const std::string& text) { log_to_nccl(LogLevel::info, text.c_str()); }

Result report(const std::exception& error) noexcept {
  try {
    const std::string text = printable(explain(error));
    log_to_nccl(LogLevel::warn, text.c_str());
    thread_local std::string printed;  // each request that is pending fails with the same text
    if (std::exchange(printed, text) != text) log_line("error: " + text);
    flush_log();
  } catch (const std::bad_alloc& shortage) {
    log_to_nccl(LogLevel::warn, explain(shortage));
  }
  return result_of(error);
}

}  // namespace sumbox::nccl
