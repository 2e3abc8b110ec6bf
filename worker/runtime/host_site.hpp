#pragma once

#include <optional>
#include <vector>

#include "net/lazy_pool.hpp"
#include "worker/core/site.hpp"
#include "worker/runtime/box_address.hpp"
#include "worker/runtime/log.hpp"
#include "worker/runtime/nics.hpp"
#include "worker/runtime/poller.hpp"

namespace sumbox {

// Gives one group this host's sockets and memory.
class HostSite final : public Site {
 public:
  HostSite(const Settings& settings, Poller& poller);

  std::unique_ptr<Link> dial(size_t box) override;
  BufferPool& make_pool(size_t buffers, uint32_t buffer_bytes) override;
  void warn(const std::string& text) override { warn_once(text); }

  // What the links will find when they next receive.
  void start_turn(const Poller::Ready& ready) {
    ready_ = ready;
    has_unsent_ = false;
  }
  void note_result(Time now) { last_result_ = now; }
  // After a turn. An idle group still has those, for its heartbeats.
  void release_idle_memory(Time now);
  // Whether a full socket has left packets waiting in this turn.
  bool has_unsent() const { return has_unsent_; }

 private:
  class SocketLink;

  Nics nics_;
  Poller& poller_;
  std::vector<BoxAddress> addresses_;
  uint32_t dialled_ = 0;  // a bit for each box
  Poller::Ready ready_;
  bool has_unsent_ = false;
  Time last_result_{};
  std::optional<LazyPool> pool_;
};

}  // namespace sumbox
