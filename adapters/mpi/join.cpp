#include "join.hpp"

#include <fmt/core.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

#include "errors.hpp"
#include "native.hpp"

namespace sumbox::mpi {
namespace {

// Each takes a dozen descriptors or more, and a process is often allowed only 1024.
constexpr size_t kMostKeptGroups = 16;

// A rank that cannot reach the box can say so only once the others have stopped waiting for it
// there. So they wait briefly, and longer only if nobody has anything worse to report.
constexpr int64_t kFirstTimeoutMs = 2'000;
constexpr int64_t kLastTimeoutMs = 32'000;

constexpr const char* kFallbackHint = " (SUMBOX_FALLBACK=1 would use MPI instead)";

using Clock = std::chrono::steady_clock;

std::atomic<bool> has_fallen_back = false;  // then no later communicator waits for a box

enum Verdict : int { kJoined, kMissedOthers, kAwaitsBox, kFailed };

// Laid out as MPI_2INT.
struct RankVerdict {
  int verdict = kJoined;
  int rank = 0;
};

struct Attempt {
  GroupHandle group;
  Verdict verdict = kJoined;
  std::string cause;
};

Attempt try_to_join(const Job& job, const Placement& placement, const std::string& name,
                    int64_t timeout_ms, Clock::time_point box_deadline) {
  const std::string key = job.key + "-" + name;
  const sumbox_options options{.struct_size = sizeof options,
                               .job = job.name.c_str(),
                               .key = key.c_str(),
                               .rank = static_cast<uint32_t>(placement.rank),
                               .size = static_cast<uint32_t>(placement.members.size()),
                               .timeout_ms = timeout_ms,
                               .local_first = placement.shares_servers ? 1U : 0U,
                               .launch = job.launch.c_str()};
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(timeout_ms);
  sumbox_group* group = nullptr;
  const sumbox_status status = sumbox_join(&options, &group);
  if (status == SUMBOX_OK) return {GroupHandle(group)};
  const Clock::time_point now = Clock::now();
  // The join would have waited longer for a box that is starting, but for its own short timeout.
  if (status == SUMBOX_UNREACHABLE && now >= deadline && now < box_deadline) {
    return {nullptr, kAwaitsBox};
  }
  const bool blames_others = status == SUMBOX_TIMEOUT || status == SUMBOX_RANK_LOST;
  return {nullptr, blames_others ? kMissedOthers : kFailed,
          fmt::format("rank {} ({}) cannot join the box: {}", placement.rank, name_of_host(),
                      sumbox_last_error())};
}

// Null if all fall back to MPI.
Lease join_anew(const Job& job, MPI_Comm comm, const Placement& placement, int64_t id) {
  const Clock::time_point box_deadline =
      Clock::now() + std::chrono::milliseconds(job.reconnect_timeout_ms);
  int64_t timeout_ms = kFirstTimeoutMs;
  for (int attempt = 0;; ++attempt) {
    Attempt own =
        try_to_join(job, placement, fmt::format("{:x}-{}", id, attempt), timeout_ms, box_deadline);
    RankVerdict worst{own.verdict, placement.rank};
    check(NATIVE(Allreduce)(MPI_IN_PLACE, &worst, 1, MPI_2INT, MPI_MAXLOC, comm));
    if (worst.verdict == kJoined) {
      Lease group = lease_new(id, placement.members);
      group->attach(std::move(own.group));
      return group;
    }
    if (worst.verdict == kAwaitsBox) continue;
    if (worst.verdict == kMissedOthers && timeout_ms < kLastTimeoutMs) {
      timeout_ms *= 4;
      continue;
    }

    const std::string cause = text_from(worst.rank, own.cause, comm);
    if (!job.fallback) throw JoinError(cause + kFallbackHint);
    if (placement.rank == 0) warn("collectives are left to MPI, since " + cause);
    has_fallen_back = true;
    return nullptr;
  }
}

// No other rank or call of the job gives the same.
int64_t fresh_id(const Job& job) {
  static std::atomic<int64_t> given = 0;
  return ++given * std::ssize(job.servers) + job.rank;
}

}  // namespace

Joined join_together(const Job& job, MPI_Comm comm, const Placement& placement) {
  const bool has_room = count_leased() < kMostKeptGroups;
  Lease spare = lease_spare(placement.members);
  const int64_t offer = spare ? spare->id : 0;
  std::array<int64_t, 5> most{has_fallen_back ? 1 : 0, has_room ? 0 : 1, offer, -offer,
                              fresh_id(job)};
  check(NATIVE(Allreduce)(MPI_IN_PLACE, most.data(), most.size(), MPI_INT64_T, MPI_MAX, comm));
  const auto [any_fell_back, any_full, highest_offer, minus_lowest_offer, new_id] = most;

  const bool is_full = any_full != 0;
  if (is_full && !job.force) return {nullptr, is_full};
  if (spare && highest_offer == -minus_lowest_offer) return {spare, is_full};
  if (spare) spare->is_retired = true;  // some rank has closed it, and it would be offered for ever
  spare = nullptr;
  if (any_fell_back != 0) return {};
  return {join_anew(job, comm, placement, new_id), is_full};
}

Lease join_world_in_background(const Job& job, const Placement& placement) {
  Lease group = lease_new(1, placement.members);  // below every fresh id
  // The pool keeps the group until MPI_Finalize, before which the program must wait for its call.
  std::thread([&job, placement, joining = group.get()] {
    sigset_t signals;  // they are the program's
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    // The other ranks may come to this call much later.
    Attempt own = try_to_join(job, placement, "world", SUMBOX_FOREVER, {});
    if (own.group) return joining->attach(std::move(own.group));
    // MPI_Abort only tells the launcher, so it works at any thread level. An exit would not do:
    // MPICH's launcher can leave the other ranks running.
    abort_job(own.cause + kFallbackHint);
  }).detach();
  return group;
}

}  // namespace sumbox::mpi
