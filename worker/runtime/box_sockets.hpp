#pragma once

#include <array>
#include <optional>

#include "net/lazy_pool.hpp"
#include "worker/core/rank_core.hpp"
#include "worker/runtime/control_link.hpp"
#include "worker/runtime/nics.hpp"
#include "worker/runtime/poller.hpp"

namespace sumbox {

// The sockets of one link: the control connection, a UDP port for each path, and one for multicast.
class BoxSockets {
 public:
  // Begins to connect. Throws if this host cannot even try.
  BoxSockets(LinkId link, const BoxAddress::Answer& address, const Poller& poller);
  BoxSockets(const BoxSockets&) = delete;
  BoxSockets& operator=(const BoxSockets&) = delete;
  ~BoxSockets();

  // Gives the core what these sources of the poller have.
  void receive(uint32_t sources, RankCore& core, Time now);
  Outbox& outbox() { return outbox_; }
  // Sends the outbox. False if a channel would not take all.
  bool flush(Time now);
  ControlLink& control() { return control_; }

  io::Paths open(const io::OpenPaths& request, const Nics& nics);
  io::Backlog backlog(uint32_t chunk_bytes) const;
  void set(const io::SetDscp& request);
  void set(const io::SetBatching& request);
  void set(const io::Subscribe& request);
  bool is_idle(Time now) const { return now - last_received_ >= kIdleTimeout; }
  // Gives its buffers' memory back, once after each spell of probes or results.
  void release_memory();

 private:
  struct OpenPath {
    uint8_t rail;
    std::unique_ptr<Channel> channel;
    Time full_since = kNever;
  };

  bool drain(Channel& channel, bool to_the_end, RankCore& core, Time now);
  static size_t offer(OpenPath& path, std::span<Outgoing> datagrams, Time now);

  LinkId link_;
  const Poller& poller_;
  ControlLink control_;
  std::vector<std::shared_ptr<Nic>> rails_;
  std::optional<LazyPool> pool_;
  std::vector<OpenPath> paths_;
  std::unique_ptr<Channel> multicast_;
  Outbox outbox_;
  std::array<Incoming, Queue::kBurst> burst_;
  Time last_received_{};
  bool is_released_ = true;
};

}  // namespace sumbox
