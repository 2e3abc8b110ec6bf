#include "worker/runtime/poller.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>

#include "worker/runtime/error.hpp"

namespace sumbox {
namespace {

constexpr uint64_t kTimer = UINT64_MAX;

void add(int epoll, int descriptor, uint32_t events, uint64_t data) {
  epoll_event event{.events = events, .data = {.u64 = data}};
  if (epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &event) != 0)
    throw_system_error("watch a socket");
}

}  // namespace

Poller::Poller() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw_system_error("watch a group's sockets");
  add(epoll_.get(), timer_.descriptor(), EPOLLIN, kTimer);
}

void Poller::watch(int descriptor, Source source) const {
  const auto [group, box] = source.link;
  add(epoll_.get(), descriptor, EPOLLIN, uint64_t{group} << 40 | uint64_t{box} << 32 | source.bits);
}

void Poller::watch_writes(int descriptor) const {
  add(epoll_.get(), descriptor, EPOLLIN | EPOLLET, 0);
}

void Poller::ignore(int descriptor) const {
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor, nullptr);
}

Poller::Ready Poller::wait(Time until) const {
  int timeout_ms = -1;
  if (until != kNever) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(until - clock_now());
    timeout_ms = static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
  }
  Ready ready;
  std::array<epoll_event, std::tuple_size_v<decltype(ready.sources)>> events;
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), timeout_ms);
  for (int i = 0; i < count; ++i) {
    const uint64_t data = events[i].data.u64;
    ready.timer |= data == kTimer;
    if (data == kTimer) continue;
    const LinkId link{static_cast<uint8_t>(data >> 40), static_cast<uint8_t>(data >> 32)};
    const std::span known(ready.sources.data(), ready.count);
    const size_t index = std::ranges::find(known, link, &Source::link) - known.begin();
    if (index == ready.count) ready.sources[ready.count++].link = link;
    ready.sources[index].bits |= static_cast<uint32_t>(data);
  }
  return ready;
}

}  // namespace sumbox
