#pragma once

#include <optional>
#include <vector>

#include "protocol/rank/host.hpp"
#include "protocol/rank/path.hpp"

namespace sumbox {

// Finds out, at join, which port of the box a rank reaches and what the network in between
// carries, so that a small MTU or dropped multicast costs a warning and not a hang.
class Prober {
 public:
  // `identity` holds the group, epoch, rank and cookie.
  Prober(const Header& identity, const message::Welcome& welcome, Host& host, BufferPool& pool,
         Time now);

  void receive(const Header& header, size_t payload_bytes, Time now);
  void poll(Time now, Outbox& outbox);
  Time deadline() const { return next_round_; }

  // When either has a value, probing is over.
  const std::optional<Failure>& failure() const { return failure_; }
  std::optional<message::Ready> findings() const;
  Path& path() { return candidates_[chosen_].path; }

 private:
  // In order. Each sends its probes in rounds, until it has the best answer or has tried enough.
  enum class Step : uint8_t { reach, confirm, size, multicast, batch, done };

  struct Candidate {
    Path path;
    uint32_t offer;        // its index in the Welcome
    uint32_t chunk_bytes;  // the most that both ends' interfaces allow
    bool answered = false;
  };

  bool has_best_answer();
  bool has_some_answer();
  void finish_step(Time now);
  void send_round(Outbox& outbox);
  Failure explain_silence();

  Host& host_;
  uint32_t lanes_;
  Duration stagger_;
  std::vector<Candidate> candidates_;
  size_t chosen_ = 0;
  uint32_t chunk_bytes_ = 0;
  bool batch_answered_ = false;

  Step step_ = Step::reach;
  uint32_t rounds_ = 0;
  Time started_;
  Time step_started_;
  Time next_round_;
  Duration round_length_;
  std::optional<Failure> failure_;
};

}  // namespace sumbox
