#include "worker/runtime/collectives.hpp"

#include <fmt/core.h>
#include <sys/eventfd.h>

#include "worker/runtime/error.hpp"

namespace sumbox {

void Collectives::check_room(uint64_t pending) {
  if (pending < Chunker::kMaxPending) return;
  throw WorkerError(Status::invalid,
                    fmt::format("{} collectives are pending, the most that a group "
                                "may have: wait for one first",
                                Chunker::kMaxPending));
}

void Collectives::check_ticket(Ticket ticket, Ticket posted) {
  if (ticket > 0 && ticket <= posted) return;
  throw WorkerError(Status::invalid, fmt::format("this group has given no ticket {}", ticket));
}

std::string Collectives::describe_abort(const std::string& reason) {
  return "aborted the group" + (reason.empty() ? "" : ": " + reason);
}

int CompletionSignal::descriptor() {
  if (!event_) event_ = Descriptor(eventfd(was_raised_ ? 1 : 0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!event_) throw_system_error("make the completion descriptor");
  return event_.get();
}

void CompletionSignal::raise() {
  was_raised_ = true;
  if (event_) eventfd_write(event_.get(), 1);
}

}  // namespace sumbox
