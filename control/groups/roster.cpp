#include "control/groups/roster.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/datagram.hpp"

namespace sumbox {
namespace {

constexpr Duration kProbingAllowance = 30s;  // more than the slowest probing can take

constexpr Duration kRestartAllowance = 5s;

Duration limited(uint64_t milliseconds) {
  return std::min<uint64_t>(milliseconds, kMaxJoinTimeout / 1ms) * 1ms;
}

}  // namespace

std::string Roster::name(uint32_t rank) const {
  return name_rank(slice_of_.job_rank(rank), members_[rank] ? members_[rank]->host : "");
}

std::string Roster::name_first_member() const {
  return name(std::ranges::find_if(members_, &std::optional<Member>::has_value) - members_.begin());
}

std::vector<ConnectionId> Roster::connections() const {
  std::vector<ConnectionId> connections;
  for (const std::optional<Member>& member : members_) {
    if (member && member->connection) connections.push_back(*member->connection);
  }
  return connections;
}

std::vector<uint32_t> Roster::absent_ranks() const {
  std::vector<uint32_t> absent;
  for (uint32_t rank = 0; rank < size(); ++rank) {
    if (!members_[rank]) absent.push_back(rank);
  }
  return absent;
}

std::set<uint64_t> Roster::nonces() const {
  std::set<uint64_t> nonces;
  for (const std::optional<Member>& member : members_) {
    if (member) nonces.insert(member->nonce);
  }
  return nonces;
}

void Roster::add(const message::Join& join, ConnectionId connection, Time now) {
  members_[join.rank] =
      Member{connection, join.host, join.pid, join.nonce, limited(join.rank_timeout_ms)};
  is_rejoin_ |= join.rejoins;
  is_stalled_ |= join.rejoins && join.stalled;
  if (joined_count_++ == 0) slice_of_ = join.slice_of;
  members_id_ += join.nonce;
  if (followed_ && followed_->present.contains(join.rank)) followed_.reset();
  const Duration timeout = limited(join.timeout_ms);
  if (now + timeout < join_deadline_) {
    join_deadline_ = now + timeout;
    join_timeout_ = timeout;
  }
}

bool Roster::on_ready(uint32_t rank, const message::Ready& ready) {
  Member& member = *members_[rank];
  if (member.ready || ready.chunk_bytes < Shape::kChunkStep ||
      ready.chunk_bytes % Shape::kChunkStep != 0) {
    return false;
  }
  member.ready = ready;
  ++ready_count_;
  return true;
}

bool Roster::on_assignment(uint32_t rank, const message::Assignment& assignment, Actions& actions) {
  if (rank != 0 || !is_all_ready() || std::exchange(is_assigned_, true)) return false;
  std::vector<ConnectionId> others = connections();
  std::erase(others, members_[rank]->connection);
  actions.emplace_back(action::Send{std::move(others), assignment});
  return true;
}

bool Roster::on_replay(uint32_t rank, uint64_t from, Actions& actions) {
  if (!is_assigned_ || std::exchange(members_[rank]->has_reported, true)) return false;
  replay_from_ = std::min(replay_from_, from);
  if (++reports_ == size())
    actions.emplace_back(action::Send{connections(), message::Replay{replay_from_}});
  return true;
}

bool Roster::on_leave(uint32_t rank, uint64_t posted, Actions& actions) {
  if (!is_all_ready()) return false;
  if (members_[rank]->posted) return members_[rank]->posted == posted;  // notes repeat it
  members_[rank]->posted = posted;
  if (!first_to_leave_ || posted < first_to_leave_->posted) {
    first_to_leave_ = {rank, posted};
    actions.emplace_back(action::Send{connections(), *first_to_leave_});
  }
  release_leavers(actions);
  return true;
}

Roster::Progress Roster::progress() const {
  Progress least{UINT64_MAX, UINT64_MAX};
  for (const std::optional<Member>& member : members_) {
    least.completed = std::min(least.completed, member->completed);
    least.acknowledged = std::min(least.acknowledged, member->acknowledged);
  }
  return least;
}

void Roster::on_heartbeat(uint32_t rank, const message::Heartbeat& heartbeat, Actions& actions) {
  Member& member = *members_[rank];
  member.acknowledged = std::max(member.acknowledged, heartbeat.acknowledged);
  if (heartbeat.completed <= member.completed) return;
  member.completed = heartbeat.completed;
  if (is_closing()) release_leavers(actions);
}

// A rank that has all its own results may go only when the others have them too, for until then it
// would not know whether the collective it took part in ended well.
void Roster::release_leavers(Actions& actions) {
  const uint64_t everywhere = progress().completed;
  // All are told before any goes: should the box die now, the rest could not meet again.
  if (first_to_leave_->posted <= everywhere && !std::exchange(first_to_leave_->settled, true))
    actions.emplace_back(action::Send{connections(), *first_to_leave_});
  for (std::optional<Member>& member : members_) {
    if (!member->connection || !member->posted || *member->posted > everywhere) continue;
    if (!std::exchange(member->is_released, true)) {
      actions.emplace_back(action::Send{{*member->connection}, message::Closed{}});
    }
  }
}

std::optional<Message> Roster::news_for(uint32_t rank) const {
  if (members_[rank]->is_released) return message::Closed{};
  return first_to_leave_;
}

bool Roster::on_gone(uint32_t rank) {
  Member& member = *members_[rank];
  member.connection.reset();
  if (!member.posted || member.completed < *member.posted) return false;
  // In a replay a rank can have all its results while the others still need its contributions.
  return !is_rejoin_ || std::ranges::all_of(members_, [&](const std::optional<Member>& other) {
    return other && other->completed >= *member.posted;
  });
}

Roster::FailedJoin Roster::failed_join(const Failure& failure, Time now) const {
  FailedJoin attempt{.failure = failure, .at = now};
  for (uint32_t rank = 0; rank < size(); ++rank) {
    if (members_[rank]) attempt.present.insert(rank);
  }
  return attempt;
}

void Roster::follow(FailedJoin attempt, Time now) {
  followed_ = std::move(attempt);
  followed_->at = now;
}

void Roster::extend_join(Duration by) {
  if (join_deadline_ != kNever) join_deadline_ += by;
}

std::optional<Failure> Roster::check_join_timeout(Time now, const std::string& obstacle) const {
  if (followed_ && !is_all_ready() && now - followed_->at > kRestartAllowance)
    return followed_->failure;
  if (is_all_ready() || now < join_deadline_) return std::nullopt;
  std::vector<uint32_t> missing = absent_ranks();
  if (missing.empty()) {
    if (now < join_deadline_ + kProbingAllowance) return std::nullopt;
    for (uint32_t rank = 0; rank < size(); ++rank) {
      if (!members_[rank]->ready) missing.push_back(rank);
    }
  }
  std::string text = fmt::format("{} of {} did not {} within {:g} s",
                                 name_ranks(missing, std::bind_front(&Roster::name, this)),
                                 std::max(size(), slice_of_.ranks),
                                 is_rejoin_ ? "come back" : "join", seconds(join_timeout_));
  if (!obstacle.empty()) {
    text += ", while " + obstacle;
  } else if (!is_rejoin_) {
    text +=
        ": check that each was started, by one launcher or with one SUMBOX_LAUNCH, and has the "
        "same SUMBOX_ADDR, SUMBOX_TENANT and SUMBOX_JOB";
  }
  return Failure{.status = Status::timeout, .text = std::move(text), .rank = missing.front()};
}

}  // namespace sumbox
