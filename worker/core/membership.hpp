// One rank's membership of one group, on whichever of its boxes work. docs/failover.md tells how.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "worker/core/dealer.hpp"
#include "worker/core/outage.hpp"

namespace sumbox {

// It keeps a session with every listed box, and streams over those that rank 0 has dealt a part.
// When one of those is lost it parts from them all, and replays over the next deal.
//
// A turn is receive() and then send(). Posts may come between them, or before another send().
class Membership {
 public:
  enum class Phase : uint8_t { open, leaving, closed, failed };

  struct Terms {
    message::Join join;  // without its version and proof
    std::string token;
    std::vector<std::string> boxes;  // their addresses, for messages
    Duration reconnect_timeout{};
    Duration rank_timeout{};
    // What the token is now, for when a box refuses the one above. It may throw.
    std::function<std::string()> read_token;
  };

  // `site` must outlive it.
  Membership(Terms terms, Site& site, Time now);

  void receive(Time now);
  // Returns when the next turn is due.
  Time send(Time now);

  // These two are for after the start.
  Ticket post(const Request& request) { return journal_->post(request); }
  void leave();
  // For a close that can wait no longer. True if that makes it a success, as at the timeout.
  bool close_without_box();
  // Fails the group for every rank. The text follows this rank's name: "rank 2 (gpu03) TEXT".
  void abort(Status status, const std::string& text);

  Phase phase() const { return phase_; }
  bool has_started() const { return journal_.has_value(); }
  bool has_ended() const { return phase_ >= Phase::closed; }
  const Failure& failure() const { return failure_; }
  // After a failure no buffer of the caller's is touched.
  const Journal& journal() const { return *journal_; }
  uint64_t position() const { return journal_ ? journal_->lowest_missing() : 0; }

  // In membership_status.cpp.
  struct Usage {
    std::vector<Session*> sessions;  // that carry chunks now
    Session::Counts counts;
    uint64_t regroups = 0;
  };
  Usage usage() const;
  std::string describe_wait() const;  // "waiting for rank 2 (gpu03)"

 private:
  void decide(Time now);
  void follow(Contact& contact, Time now);
  void on_loss(const Session& session, Time now);
  void weigh_accusation(const Session& session, Time now);
  void accuse(const Failure& accusation);
  void on_end(Contact& contact, Time now);
  bool try_new_token(Contact& contact) const;
  void wait_for_first_box(const Failure& fault, Time now);
  void regroup(const Failure& cause, Time now);
  void look_for_deal(Time now);
  void resume(Time now);
  void follow_outage(Time now);
  void check_patience(Time now);
  Time first_join_ends() const;
  void check_leavers();
  void finish(Time now);
  void dial(Time now);
  Time next_attempt(const Contact& contact) const;
  void fail(Failure failure, Time now);

  // In membership_status.cpp.
  std::string describe_faults() const;
  std::string own_name() const;

  bool is_settled() const { return first_to_leave_ && first_to_leave_->settled; }

  Terms terms_;
  Site& site_;
  Phase phase_ = Phase::open;
  Failure failure_;

  std::optional<Journal> journal_;
  uint64_t roll_ = 0;               // these two are the first session's
  std::vector<std::string> hosts_;  // by rank
  std::vector<Contact> contacts_;
  std::optional<Dealer> dealer_;  // on rank 0

  std::vector<Contact*> in_use_;  // by part, once a whole deal has come
  bool is_streaming_ = false;     // over those
  uint64_t resumptions_ = 0;
  uint64_t attempts_ = 0;
  Outage outage_;
  bool has_lost_box_ = false;  // in the first join, after it had reached one
  bool has_warned_ = false;    // of a suspect, in this outage
  Time join_deadline_;
  std::optional<message::Leave> first_to_leave_;
};

}  // namespace sumbox
