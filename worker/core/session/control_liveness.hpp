#pragma once

#include <optional>

#include "protocol/messages.hpp"

namespace sumbox {

// A rank's two ways of hearing the box's control plane: the TCP connection, and while that is
// silent, as when the NIC under it has died, notes over the rails.
class ControlLiveness {
 public:
  explicit ControlLiveness(Time now) : by_connection_(now) {}

  void heard_by_connection(Time now) { hear(by_connection_, now); }
  void heard_by_note(Time now) { hear(by_note_, now); }
  Time heard() const { return std::max(by_connection_, by_note_); }
  bool has_missed_heartbeat(Time now) const { return now - heard() > kHeartbeatInterval * 5 / 4; }
  // Whether it has lately been without either for longer than a lost heartbeat explains.
  bool was_lately_cut_off(Time now) const {
    return now - heard() > kLongGap || now - long_gap_ended_ < kSilenceLimit;
  }

  bool is_connection_silent(Time now) const { return now >= by_connection_ + kSuspectAfter; }
  // The kernel ends a connection that has long been cut, which then says nothing about the box.
  bool outlives_connection() const { return by_note_ > by_connection_ + kSuspectAfter; }

  Time next_notes() const { return std::max(by_connection_ + kSuspectAfter, next_notes_); }
  void sent_notes(Time now) { next_notes_ = now + kNoteInterval; }

 private:
  static constexpr Duration kSuspectAfter = kHeartbeatInterval * 3 / 2;
  static constexpr Duration kNoteInterval = 200ms;
  static constexpr Duration kLongGap = 4s;

  void hear(Time& way, Time now) {
    if (now - heard() > kLongGap) long_gap_ended_ = now;
    way = now;
  }

  Time long_gap_ended_{};
  Time by_connection_;
  Time by_note_{};
  Time next_notes_{};
};

}  // namespace sumbox
