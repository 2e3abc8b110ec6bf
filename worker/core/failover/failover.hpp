#pragma once

#include <optional>
#include <string>
#include <vector>

#include "worker/core/failover/box_selector.hpp"
#include "worker/core/failover/kernel_directory.hpp"
#include "worker/core/failover/outage_policy.hpp"

namespace sumbox {

// Keeps one group going on whichever of its boxes work. It has a session with every listed box, and
// streams over those that rank 0 has assigned a shard. When one of those is lost it disconnects
// them all, and replays over the next assignment.
//
//   connecting ──an assignment──> syncing ──where to replay from──> streaming
//       ^                            │                                  │
//       └────────────────────────────┴───────────a box in use is lost───┘
//
// From any of these a settled close leads to finishing and closed, and giving up to failed.
//
// Only control events and timers wake it. Packets go to its sessions without it.
class Failover {
 public:
  enum class State : uint8_t { connecting, syncing, streaming, finishing, closed, failed };

  // `requests` must outlive it.
  Failover(GroupTerms terms, MakePool make_pool, std::vector<io::Request>& requests, uint8_t group,
           Time now);
  Failover(const Failover&) = delete;
  Failover& operator=(const Failover&) = delete;

  // Null between two attempts.
  Session* session(size_t box) const { return slots_[box].session(); }
  // There once it has started. After a failure no buffer of the caller's is touched.
  ReplayLog& log() { return *log_; }
  const ReplayLog& log() const { return *log_; }

  void on_event(size_t box, io::Event event, Time now);
  void wake() { due_ = {}; }
  // Does nothing unless it has been woken, a timer is due, or a rank has left.
  void advance(Time now);
  Time deadline() const;  // its sessions' packets included

  // These three are for after the start. From the choice on, it uses no box that has another copy.
  KernelChoice choose_kernel(const std::string& name);
  void forget_refused_kernels() { kernels_.forget_refusals(); }
  void note_posted(const Chunk& collective);
  // For after the start, with nothing under way. While it is held, the boxes are not told.
  void leave(bool is_held = false);
  // For a close that can wait no longer. True if that makes it a success, as at the timeout.
  bool close_without_box(Time now);
  // Fails the group for every rank. The text follows this rank's name: "rank 2 (gpu03) TEXT".
  void abort(Status status, const std::string& text, Time now);

  State state() const { return state_; }
  bool has_started() const { return log_.has_value(); }
  bool has_ended() const { return state_ >= State::closed; }
  bool misses_a_rank() const {
    return outages_.outage().is_on() && outages_.outage().cause().status == Status::rank_lost;
  }
  const Failure& failure() const { return failure_; }

  std::vector<Session*> sessions_in_use() const;
  // To the box that has shard 0, which is the same one for every rank. Nothing unless it streams,
  // and is heard over its control connection.
  std::optional<LinkIo> first_link(Time now) const;
  bool has_unsent() const;
  Session::Counts counts() const;
  uint64_t regroups() const { return starts_ > 0 ? starts_ - 1 : 0; }
  // "waiting for rank 2 (gpu03)", or nothing if no box or rank is known to hold it up.
  std::optional<std::string> describe_wait() const;
  std::string name_of(uint32_t rank) const;

 private:
  void step(Time now);
  void follow(BoxSlot& slot, Time now);
  void on_session_lost(const Session& session, Time now);
  void on_session_ended(BoxSlot& slot, Time now);
  bool try_new_token(BoxSlot& slot) const;
  void connect(Time now);
  Time next_attempt(const BoxSlot& slot) const;

  // The transitions.
  void start_syncing(Time now);
  void start_streaming(Time now);
  void regroup(const Failure& cause, Time now);
  void finish(Time now);
  void give_up(const OutagePolicy::GiveUp& how, Time now);

  bool has_outrun_leaver() const;
  void disconnect_all(const std::string& text, Time now);
  uint64_t position() const { return log_ ? log_->lowest_missing() : 0; }

  GroupTerms terms_;
  MakePool make_pool_;
  LinkIo io_;
  State state_ = State::connecting;
  Time due_{};
  Failure failure_;

  std::optional<ReplayLog> log_;
  uint64_t members_id_ = 0;         // these two are the first session's
  std::vector<std::string> hosts_;  // by rank
  std::vector<BoxSlot> slots_;
  std::vector<BoxSlot*> in_use_;         // by shard, while syncing and streaming
  std::optional<BoxSelector> selector_;  // on rank 0
  OutagePolicy outages_;
  KernelDirectory kernels_{terms_.join.size};
  Closing closing_;
  bool is_leaving_ = false;
  bool has_said_leave_ = false;
  bool may_have_missed_close_ = false;  // in this outage, a box in use went without a last word
  uint64_t starts_ = 0;
  uint64_t attempts_ = 0;
};

}  // namespace sumbox
