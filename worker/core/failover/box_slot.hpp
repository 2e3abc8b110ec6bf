#pragma once

#include <memory>
#include <optional>
#include <string>

#include "worker/core/session/session.hpp"

namespace sumbox {

// What a rank has with one listed box: a session, and when that has ended, the next.
class BoxSlot {
 public:
  BoxSlot(std::string name, const std::string& token, LinkIo io)
      : name_(std::move(name)), io_(io), token_(token), accepted_token_(token) {}

  const std::string& name() const { return name_; }
  // Null between two attempts.
  Session* session() const { return session_.get(); }
  bool is(Session::Phase phase) const { return session_ && session_->phase() == phase; }
  // Welcomed by the box, and neither disconnecting nor ended.
  bool is_joined() const { return session_ && session_->is_welcomed() && !session_->is_over(); }
  // Null unless the session has been assigned a shard, and is not over.
  const message::Assignment* assignment() const;

  // Why the latest attempt came to nothing, until one starts.
  const std::optional<Failure>& fault() const { return fault_; }
  // The fault is not one that passes, as the loss of the box or a rank's silence may, and the
  // present attempt has got no further.
  bool has_refused() const {
    return fault_ && fault_->status != Status::box_lost && !is_absent() &&
           fault_->cause != Failure::Cause::rank_silent && (was_welcomed_ || !is_joined());
  }
  // Nothing has greeted this rank there, as while the box is starting.
  bool is_absent() const {
    return fault_ && fault_->status == Status::unreachable && !fault_->final && !was_welcomed_;
  }
  // The box is heard, or its last word was that some rank is missing.
  bool answers(Time now) const {
    if (is_joined()) return !session_->liveness().has_missed_heartbeat(now);
    return fault_ && was_welcomed_ && fault_->status != Status::box_lost;
  }
  bool has_timed_out() const { return fault_ && fault_->status == Status::timeout; }
  // Nothing speaks for waiting for it.
  bool is_down() const { return fault_ && !is_joined(); }

  // After a refusal. Tokens are changed on both sides, in either order, so it tries the one that
  // the rank has now and the one that this box last took by turns. True for one that it has never
  // tried.
  bool change_token(const std::string& current);

  void connect(const message::Join& join, uint32_t chunk_bytes, Duration greeting_timeout,
               Time now);
  void on_event(io::Event event, Time now);
  // Disconnects a session that has started but is of no use, and counts that as a fault.
  void reject(Status status, const std::string& text, Time now);
  // Lets go of its session, if it has one.
  void close(Time now);

  // One that started is followed at once, since its ranks are all on their way back.
  Time next_attempt(Duration interval) const { return fault_ ? closed_ + interval : closed_; }
  // A box whose data did not come may still pass its probes, so others are preferred for a while.
  Time avoided_until() const { return avoided_until_; }
  // Of all its sessions.
  Session::Counts counts() const;

 private:
  std::string name_;
  LinkIo io_;
  std::string token_;
  std::string accepted_token_;
  std::string newest_token_ = token_;
  bool has_known_token_ = false;
  std::unique_ptr<Session> session_;
  std::optional<Failure> fault_;
  std::optional<Failure> rejection_;
  bool was_welcomed_ = false;
  Time closed_{};
  Time avoided_until_{};
  Duration next_avoidance_ = 2s;
  Session::Counts earlier_counts_;
};

}  // namespace sumbox
