#include "dataplane/runtime/doorbell.hpp"

#include <sys/eventfd.h>

#include "base/setup_error.hpp"

namespace sumbox {

Doorbell::Doorbell() : event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!event_) throw SetupError("out of file descriptors: raise the limit with ulimit -n");
  watch(event_.get());
}

void Doorbell::sleep_for(Duration duration) {
  if (state_.exchange(State::asleep) != State::rung) {
    const timespec timeout{.tv_sec = duration / 1s, .tv_nsec = (duration % 1s).count()};
    ppoll(watched_.data(), watched_.size(), &timeout, nullptr);
    eventfd_t rings = 0;
    if (watched_.front().revents != 0) eventfd_read(event_.get(), &rings);
  }
  state_.exchange(State::awake);  // an exchange, so as to see all that came before the last ring
}

void Doorbell::ring() {
  if (state_.exchange(State::rung) == State::asleep) eventfd_write(event_.get(), 1);
}

}  // namespace sumbox
