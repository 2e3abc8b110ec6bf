#pragma once

#include <optional>
#include <string>

#include "protocol/messages.hpp"

namespace sumbox {

// Says for how long a rank goes on looking for a box, or waiting for another rank.
//
// A box that cannot hear a rank does not know whether the rank is dead, has paused, or is only cut
// off from that box. So the rank is a suspect, and is given up if it keeps the others waiting at a
// box that they can reach. That time counts against the rank timeout, and the rest of an outage
// against the reconnect timeout.
class Outage {
 public:
  // What this rank sees of its boxes.
  struct View {
    bool box_answers = false;      // and says, or has just said, that other ranks are missing
    bool is_kept_waiting = false;  // it is at a box now, and others are behind it
  };

  Outage(Duration reconnect_timeout, Duration rank_timeout, uint32_t ranks);

  bool is_on() const { return is_on_; }
  Duration timeout() const { return reconnect_timeout_; }
  const Failure& cause() const { return cause_; }
  const std::optional<Failure>& suspicion() const { return suspicion_; }

  // `position` is the lowest missing chunk. Outages with nothing gained between them count as one,
  // or a box that crashed on every replay would be tried for ever.
  void begin(Failure cause, uint64_t position, Time now);
  void end(Time now);
  // Counts the time since the last call by the view that held until now.
  void advance(View view, Time now);

  // True if that is news.
  bool suspect(const Failure& accusation);
  // The box has said that it is itself the cause.
  void blame_box(const Failure& admission) {
    suspicion_.reset();
    cause_ = admission;
  }
  // The suspect is alive, so what remains to be seen is whether its probes get through.
  void saw_suspect() { has_seen_suspect_ = suspicion_.has_value(); }
  bool has_seen_suspect() const { return has_seen_suspect_; }
  void restart_suspect_timeout();

  bool has_timed_out() const { return is_on_ && without_box_ >= reconnect_timeout_; }
  bool is_lasting() const;  // longer than ranks that have a box take to meet again
  bool gives_up_on_suspect() const { return suspicion_ && time_to_verdict() <= 0s; }
  // These two are for while there is a suspect.
  Failure verdict() const;
  std::optional<std::string> warning() const;
  // When to call advance() at the latest.
  Time deadline() const;

 private:
  // After a reset the suspect has probably been killed, so it must show itself at once.
  bool is_urgent() const {
    return suspicion_->cause == Failure::Cause::rank_reset && !has_seen_suspect_;
  }
  Duration time_to_verdict() const;

  Duration reconnect_timeout_;
  Duration rank_timeout_;
  Duration time_to_rejoin_;

  bool is_on_ = false;
  Failure cause_;
  View view_;
  Time advanced_{};
  Time ended_{};
  uint64_t position_ = 0;
  Duration without_box_{};
  Duration without_rank_{};

  std::optional<Failure> suspicion_;
  bool was_suspected_ = false;  // and a new start has not helped
  bool has_seen_suspect_ = false;
  Duration kept_waiting_{};  // since the last restart_suspect_timeout()
};

}  // namespace sumbox
