#pragma once

#include <optional>
#include <span>
#include <string>

#include "worker/core/failover/box_slot.hpp"
#include "worker/core/failover/group_terms.hpp"
#include "worker/core/failover/outage.hpp"

namespace sumbox {

// While a group does not stream: works out from its sessions who is at fault, warns of that, and
// says when to give up.
class OutagePolicy {
 public:
  struct GiveUp {
    Status status;
    std::string text;              // for the other ranks; empty if they have nothing to be told
    std::optional<Failure> error;  // this rank's own, if that is another
  };

  // `slots` must outlive it.
  OutagePolicy(const GroupTerms& terms, std::span<const BoxSlot> slots, LinkIo io, Time now);

  void on_streaming(Time now);
  void on_stream_lost(const Failure& cause, uint64_t position, Time now) {
    outage_.begin(cause, position, now);
  }
  void on_session_lost(const Session& session, Time now);
  // After a slot has let go of a session that had a fault.
  std::optional<GiveUp> on_attempt_failed(const BoxSlot& slot, Time now);
  std::optional<GiveUp> check(Time now);
  Time deadline() const;

  // Another rank may give up on a suspect first, on the same grounds, and its text says less.
  Failure in_own_words(const Failure& failure) const;
  // How long the next join should wait for the other ranks.
  Duration join_timeout(Time now) const;
  // Whether the next join should say that its group has lost its boxes.
  bool is_stalled() const { return outage_.is_on() && (has_started_ || has_lost_box_); }
  const Outage& outage() const { return outage_; }
  std::string describe_faults() const;

 private:
  void watch(Time now);
  void suspect(const Failure& accusation);
  Time first_join_ends() const;

  std::span<const BoxSlot> slots_;
  LinkIo io_;
  Outage outage_;
  Duration first_join_timeout_;
  Time join_deadline_;
  bool has_started_ = false;
  bool has_lost_box_ = false;  // in the first join, after it had reached one
  bool has_warned_ = false;    // of a suspect, in this outage
};

}  // namespace sumbox
