#include "box_group.hpp"

#include <chrono>

namespace sumbox::mpi {

void BoxGroup::attach(GroupHandle handle) {
  const std::lock_guard lock(mutex_);
  handle_ = std::move(handle);
  flush();
  attached_.notify_all();
}

sumbox_ticket BoxGroup::post(const sumbox_collective& collective) {
  const std::lock_guard lock(mutex_);
  backlog_.push_back(collective);
  flush();
  return ++given_;  // as libsumbox will number it
}

void BoxGroup::flush() {
  if (!handle_) return;
  for (const sumbox_collective& collective : backlog_) {
    if (!failure_ && sumbox_post(handle_.get(), &collective, &posted_) != SUMBOX_OK)
      failure_ = sumbox_last_error();
  }
  backlog_.clear();
  if (failure_) sumbox_abort(handle_.get(), failure_->c_str());
}

Outcome BoxGroup::wait(sumbox_ticket ticket, int64_t timeout_ms) {
  std::unique_lock lock(mutex_);
  const std::chrono::milliseconds timeout(timeout_ms);
  if (!attached_.wait_for(lock, timeout, [this] { return handle_ != nullptr; })) return {};
  if (ticket > posted_) return {true, failure_};
  lock.unlock();

  const sumbox_status status = sumbox_wait(handle_.get(), ticket, timeout_ms);
  if (status == SUMBOX_OK || status == SUMBOX_TIMEOUT) return {status == SUMBOX_OK};
  const std::string cause = sumbox_last_error();
  fail(cause);
  return {true, cause};
}

void BoxGroup::fail(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = cause;
  flush();
}

bool BoxGroup::is_healthy() {
  const std::lock_guard lock(mutex_);
  sumbox_info info{.struct_size = sizeof info};
  return handle_ && !failure_ && sumbox_get_info(handle_.get(), &info) == SUMBOX_OK &&
         info.boxes > 0;
}

}  // namespace sumbox::mpi
