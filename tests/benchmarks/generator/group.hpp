#pragma once

#include <vector>

#include "cable.hpp"
#include "protocol/messages.hpp"

namespace sumbox::generator {

// All the ranks of one group, in an endless run of fp32 all-reduces. A memif loses nothing, so they
// repair nothing: any packet but the right result is an error.
class LoadGroup {
 public:
  // What the box told its ranks.
  struct Terms {
    uint16_t id = 0;
    uint16_t epoch = 0;
    SessionKey key;
    Endpoint port;
    std::vector<uint64_t> cookies;  // by rank
    message::Start start;

    Header header(PacketType type, uint16_t rank, uint64_t sequence) const;
  };

  LoadGroup(Terms terms, Cable& cable, bool hears_multicast);

  uint16_t id() const { return terms_.id; }
  uint32_t window() const { return window_; }  // as the latest result gave it
  uint64_t in_flight() const { return opened_ - completed_; }
  bool is_at_limit() const {
    return in_flight() >= std::min<uint32_t>(limit_, Shape::max_in_flight(window_));
  }

  // Gives the next chunk's number, for every rank to contribute to.
  uint64_t open_chunk();
  void contribute(Cable& cable, uint64_t sequence, uint16_t rank, Time now);
  // Throws unless it is a result that is due, with the right sum.
  void check(const Header& header, std::span<std::byte> payload, Time now);
  // For a receiver that never answers.
  void forget_chunks() { completed_ = opened_; }

 private:
  struct Expected {
    Ramp sum;
    uint32_t copies = 0;  // of its result that have yet to come
  };

  Chunk chunk_at(uint64_t sequence) const;
  Expected& expected(uint64_t sequence) { return expected_[sequence & (expected_.size() - 1)]; }

  Sealer sealer_;
  std::vector<AesGcm::Tag> tags_;  // by the cable's frame
  Terms terms_;
  bool hears_multicast_;
  std::vector<Cable::Envelope> envelopes_;  // by rank
  std::vector<Expected> expected_;          // by slot
  uint64_t opened_ = 0;
  uint64_t completed_ = 0;
  uint16_t limit_;
  uint32_t window_ = Shape::kMinWindow;
  std::optional<uint32_t> box_clock_ahead_;  // in ticks, as the latest result showed it
};

}  // namespace sumbox::generator
