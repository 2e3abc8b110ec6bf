#include "adapters/nccl/sockets/connection.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/units.hpp"
#include "worker/runtime/error.hpp"

namespace sumbox::nccl {
namespace {

constexpr size_t kLengthBytes = sizeof Connection::Request::length;
constexpr size_t kMostUnstriped = 8 * kKiB;  // too little to wake a thread for
constexpr size_t kLeastStripe = 64 * kKiB;

}  // namespace

Connection::Connection(std::vector<Stream> streams, size_t threads)
    : main_(std::move(streams.front())), stripe_sockets_(streams.size() - 1) {
  for (size_t thread = 0; thread < threads; ++thread) {
    std::vector<Stream> own;
    for (size_t socket = thread; socket < stripe_sockets_; socket += threads)
      own.push_back(std::move(streams[1 + socket]));
    threads_.emplace_back(std::move(own));
  }
}

Connection::Request* Connection::post(void* data, uint32_t bytes) {
  Request& request = requests_[posted_ % requests_.size()];
  if (request.connection != nullptr) return nullptr;
  request.connection = this;
  request.data = static_cast<std::byte*>(data);
  request.capacity = request.length = bytes;
  request.unfinished = 1;
  ++posted_;
  return &request;
}

// NCCL asks only about its oldest request. While other threads have that, the later ones move too.
bool Connection::finish(Request& request) {
  while (request.unfinished > 0 && passed_ < posted_) {
    if (!advance(requests_[passed_ % requests_.size()])) break;
    ++passed_;
  }
  if (request.unfinished > 0) {
    for (const StripeThread& thread : threads_) thread.throw_if_failed();
    return false;
  }
  request.connection = nullptr;
  return true;
}

// True once the main socket has done its part.
bool Connection::advance(Request& request) {
  if (moved_ < kLengthBytes) {
    std::array<iovec, 2> parts{
        {{reinterpret_cast<std::byte*>(&request.length) + moved_, kLengthBytes - moved_},
         {request.data, bytes_on_main(request)}}};
    // A receiver cannot yet know where the message ends.
    moved_ += main_.transfer({parts.data(), main_.direction == Direction::send ? 2U : 1U});
    if (moved_ < kLengthBytes) return false;
  }
  if (request.length > request.capacity) {
    throw WorkerError(
        Status::mismatch,
        fmt::format("a rank at {} sent {} bytes where at most {} were expected: "
                    "check that the ranks make the same calls, with the same settings",
                    to_string(main_.peer), request.length, request.capacity));
  }
  const size_t end = kLengthBytes + bytes_on_main(request);
  if (moved_ < end) moved_ += main_.transfer(request.data + moved_ - kLengthBytes, end - moved_);
  if (moved_ < end) return false;
  moved_ = 0;
  if (bytes_on_main(request) < request.length) stripe(request);
  --request.unfinished;
  return true;
}

size_t Connection::bytes_on_main(const Request& request) const {
  return stripe_sockets_ == 0 || request.length <= kMostUnstriped ? request.length : 0;
}

// Both ends cut a message alike, and deal its stripes to the sockets in turn.
void Connection::stripe(Request& request) {
  const size_t each = std::max(kLeastStripe, (request.length - 1) / stripe_sockets_ + 1);
  for (size_t offset = 0; offset < request.length; offset += each) {
    const size_t socket = next_socket_++ % stripe_sockets_;
    ++request.unfinished;
    threads_[socket % threads_.size()].add(
        socket / threads_.size(),
        {request.data + offset, std::min(each, request.length - offset), &request.unfinished});
  }
}

}  // namespace sumbox::nccl
