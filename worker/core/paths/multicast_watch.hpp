#pragma once

#include "protocol/wire.hpp"

namespace sumbox {

// Whether the multicast that a rank has subscribed to arrives.
class MulticastWatch {
 public:
  explicit MulticastWatch(uint32_t rank) : rank_(rank) {}

  // Multicast of this size counts as heard; 0 for a rank that does not listen.
  void listen_for(uint32_t chunk_bytes) { chunk_bytes_ = chunk_bytes; }
  // After a change of subscription.
  void restart(Time now) {
    hears_ = false;
    next_probe_ = now + kFirstRetry * (rank_ + 1);
  }

  // For every packet from the box.
  void observe(const Header& header, size_t payload_bytes, Time arrived) {
    if (header.type == PacketType::result && !header.chunk.is_for_one_rank()) {
      is_sent_unicast_ = header.counter_space != kMulticastSpace;
    }
    if (header.rank != kEveryRank || !is_listening() ||
        (header.type == PacketType::probe_reply && payload_bytes < chunk_bytes_)) {
      return;
    }
    hears_ = true;
    misses_ = 0;
    heard_ = arrived;
  }
  // A result that was multicast came only when it was asked for.
  void missed(Time now) {
    if (++misses_ >= kMissesToGiveUp && now - heard_ >= kSilenceToGiveUp) hears_ = false;
  }
  // Whether to try now if it is back.
  bool is_time_to_probe(Time now) {
    if (!is_listening() || hears_ || now < next_probe_) return false;
    // One reply serves all, so higher ranks ask less often: a thousand ask 8 times a second.
    next_probe_ = now + kRetry * (rank_ + 1);
    return true;
  }

  bool is_listening() const { return chunk_bytes_ > 0; }
  bool hears() const { return hears_; }
  // A port's only listener hears multicast, but is sent none.
  bool is_served() const { return hears_ && !is_sent_unicast_; }

 private:
  // Both must pass before multicast counts as broken, so that a burst of loss does not end it.
  static constexpr uint32_t kMissesToGiveUp = 8;
  static constexpr Duration kSilenceToGiveUp = 50ms;
  static constexpr Duration kFirstRetry = 20ms;
  static constexpr Duration kRetry = 1s;

  uint32_t rank_;
  uint32_t chunk_bytes_ = 0;
  bool hears_ = false;
  bool is_sent_unicast_ = false;
  uint32_t misses_ = 0;
  Time heard_{};
  Time next_probe_{};
};

}  // namespace sumbox
