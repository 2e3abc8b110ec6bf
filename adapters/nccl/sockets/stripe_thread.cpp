#include "adapters/nccl/sockets/stripe_thread.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include "worker/runtime/error.hpp"
#include "worker/runtime/signals_blocked.hpp"

namespace sumbox::nccl {

StripeThread::StripeThread(std::vector<Stream> streams)
    : streams_(std::move(streams)), queues_(streams_.size()) {}

StripeThread::~StripeThread() {
  if (!thread_.joinable()) return;
  is_stopping_ = true;
  eventfd_write(wake_up_.get(), 1);
  thread_.join();
}

void StripeThread::add(size_t stream, Stripe stripe) {
  if (!thread_.joinable()) {
    wake_up_ = Descriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!wake_up_) throw_system_error("start a thread for NCCL's sockets");
    const SignalsBlocked blocked;
    thread_ = std::thread([this] { run(); });
  }
  std::unique_lock lock(mutex_);
  added_.emplace_back(stream, stripe);
  if (!std::exchange(is_asleep_, false)) return;
  lock.unlock();
  eventfd_write(wake_up_.get(), 1);
}

void StripeThread::throw_if_failed() const {
  if (has_failed_) std::rethrow_exception(failure_);
}

void StripeThread::run() try {
  pthread_setname_np(pthread_self(), "sumbox-sockets");
  while (!is_stopping_) {
    take_new_stripes();
    bool has_moved = false;
    for (size_t stream = 0; stream < streams_.size(); ++stream) has_moved |= advance(stream);
    if (!has_moved) sleep();
  }
} catch (const std::exception&) {
  failure_ = std::current_exception();
  has_failed_ = true;
}

void StripeThread::take_new_stripes() {
  const std::lock_guard lock(mutex_);
  is_asleep_ = false;
  for (const auto& [stream, stripe] : added_) queues_[stream].push_back(stripe);
  added_.clear();
}

bool StripeThread::advance(size_t stream) {
  if (queues_[stream].empty()) return false;
  Stripe& stripe = queues_[stream].front();
  const size_t moved = streams_[stream].transfer(stripe.data, stripe.bytes);
  stripe.data += moved;
  stripe.bytes -= moved;
  if (stripe.bytes == 0) {
    --*stripe.unfinished;
    queues_[stream].pop_front();
  }
  return moved > 0;
}

void StripeThread::sleep() {
  {
    const std::lock_guard lock(mutex_);
    if (!added_.empty()) return;
    is_asleep_ = true;
  }
  std::vector<pollfd> watched{{wake_up_.get(), POLLIN}};
  for (size_t index = 0; index < streams_.size(); ++index) {
    const Stream& stream = streams_[index];
    const short event = stream.direction == Direction::send ? POLLOUT : POLLIN;
    if (!queues_[index].empty()) watched.push_back({stream.socket.get(), event});
  }
  poll(watched.data(), watched.size(), -1);
  eventfd_t wake_ups = 0;
  if (watched[0].revents != 0) eventfd_read(wake_up_.get(), &wake_ups);
}

}  // namespace sumbox::nccl
