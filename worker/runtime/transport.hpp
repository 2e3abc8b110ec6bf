#pragma once

#include <array>
#include <optional>

#include "net/lazy_pool.hpp"
#include "worker/core/session.hpp"
#include "worker/runtime/log.hpp"
#include "worker/runtime/nics.hpp"
#include "worker/runtime/poller.hpp"

namespace sumbox {

// Carries one session's datagrams over the host's NICs.
class Transport final : public Host {
 public:
  Transport(const Nics& nics, Poller::Watcher poller);

  std::vector<HostNic> nics(std::span<const message::PortOffer> ports) override;
  BufferPool& open(std::span<const uint8_t> rail_of_path, uint32_t chunk_bytes) override;
  void set_dscp(uint8_t rail, uint8_t dscp) override;
  void set_batching(uint8_t rail, bool on) override;
  bool listen(uint8_t rail, const message::PortOffer& port) override;
  void stop_listening() override;
  uint32_t max_in_flight(uint32_t chunk_bytes, size_t rails) override;
  void warn(const std::string& text) override { warn_once(text); }

  // `ready` holds the poller's sources.
  void receive(uint32_t ready, Session& session, Time now);
  // Polls the session and sends all that it has. False if a channel would not take all.
  bool send(Session& session, Time now);
  // For an idle session: gives its buffers' memory back. False if some are still in use.
  bool release_memory();
  // Takes the channels off the poller.
  void stop();

 private:
  struct OpenPath {
    uint8_t rail;
    std::unique_ptr<Channel> channel;
    Time full_since = kNever;
  };

  bool drain(Channel& channel, bool to_the_end, Session& session, Time now);
  bool flush(Time now);
  size_t offer(OpenPath& path, std::span<Outgoing> datagrams, Time now);

  const Nics& nics_;
  Poller::Watcher poller_;
  std::vector<std::shared_ptr<Nic>> rails_;
  std::optional<LazyPool> pool_;
  std::vector<OpenPath> paths_;
  std::unique_ptr<Channel> multicast_;
  Outbox outbox_;
  std::array<Incoming, Queue::kBurst> burst_;
};

}  // namespace sumbox
