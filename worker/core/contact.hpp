#pragma once

#include <memory>
#include <optional>
#include <string>

#include "worker/core/site.hpp"

namespace sumbox {

// A rank's dealings with one listed box: a session, and when that has ended, the next.
class Contact {
 public:
  Contact(std::string name, const std::string& token)
      : name_(std::move(name)), token_(token), accepted_token_(token) {}

  const std::string& name() const { return name_; }
  // Null between two attempts.
  Session* session() const { return session_.get(); }
  bool is(Session::Phase phase) const { return session_ && session_->phase() == phase; }
  // Welcomed by the box, and neither parting nor ended.
  bool is_seated() const { return session_ && session_->is_welcomed() && !session_->is_over(); }
  // Null unless the session has been dealt a part, and is not over.
  const message::Deal* deal() const;

  // Why the latest attempt came to nothing, until one starts.
  const std::optional<Failure>& fault() const { return fault_; }
  // The fault is not one that passes, as the loss of the box or a rank's silence may, and the
  // present attempt has got no further.
  bool has_turned_down() const {
    return fault_ && fault_->status != Status::box_lost && !is_absent() &&
           fault_->cause != Failure::Cause::rank_silent && (was_welcomed_ || !is_seated());
  }
  // Nothing has greeted this rank there, as while the box is starting.
  bool is_absent() const {
    return fault_ && fault_->status == Status::unreachable && !fault_->final && !was_welcomed_;
  }
  // The box is heard, or its last word was that some rank is missing.
  bool answers(Time now) const {
    if (is_seated()) return !session_->has_missed_heartbeat(now);
    return fault_ && was_welcomed_ && fault_->status != Status::box_lost;
  }
  bool has_timed_out() const { return fault_ && fault_->status == Status::timeout; }
  // Nothing speaks for waiting for it.
  bool is_down() const { return fault_ && !is_seated(); }

  const std::string& token() const { return token_; }
  // After a refusal. Tokens are changed on both sides, in either order, so it tries the one that
  // the rank has now and the one that this box last took by turns. True for one that it has never
  // tried.
  bool change_token(const std::string& current);

  void open(std::unique_ptr<Link> link, Session::Offer offer, Time now);
  // In place of that, if this host could not even try.
  void fail_to_open(Failure fault, Time now);
  void receive(Time now);
  // Returns when to call it again.
  Time send(Time now);
  // Parts from a session that has started but is of no use, and counts that as a fault.
  void reject(Status status, const std::string& text, Time now);
  // Lets go of its session, if it has one.
  void close(Time now);

  // One that started is followed at once, since its ranks are all on their way back.
  Time next_attempt(Duration interval) const { return fault_ ? closed_ + interval : closed_; }
  // A box whose data did not come may still pass its probes, so others are preferred for a while.
  Time shunned_until() const { return shunned_until_; }
  // Of all its sessions.
  Session::Counts counts() const;

 private:
  std::string name_;
  std::string token_;
  std::string accepted_token_;
  std::string newest_token_ = token_;
  bool has_known_token_ = false;
  std::unique_ptr<Link> link_;
  std::unique_ptr<Session> session_;
  std::optional<Failure> fault_;
  std::optional<Failure> objection_;
  bool was_welcomed_ = false;
  Time closed_{};
  Time shunned_until_{};
  Duration next_shunning_ = 2s;
  Session::Counts earlier_counts_;
};

}  // namespace sumbox
