#include "join.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <random>
#include <stdexcept>

#include "base/text.hpp"
#include "errors.hpp"

namespace sumbox::mpi {
namespace {

// A rank that cannot reach the box can say so only once the others have stopped waiting for it
// there. So they wait briefly, and longer only if nobody has anything worse to report.
constexpr int64_t kFirstTimeoutMs = 2'000;
constexpr int64_t kLastTimeoutMs = 32'000;

using Clock = std::chrono::steady_clock;

enum Outcome : int { kJoined, kMissedOthers, kAwaitsBox, kFailed, kBadFallbackSetting };

// Laid out as MPI_2INT.
struct RankOutcome {
  int outcome = kJoined;
  int rank = 0;
};

// Nothing if it is neither on nor off.
std::optional<bool> allows_fallback() {
  const char* const value = std::getenv("SUMBOX_FALLBACK");
  return value == nullptr || trimmed(value).empty() ? false : parse_switch(value);
}

// If that fails, the join will too, and every rank will hear why.
sumbox_settings settings_for(const char* launch) {
  const sumbox_options options{.struct_size = sizeof options, .launch = launch};
  sumbox_settings settings{.struct_size = sizeof settings, .job = "", .launch = ""};
  sumbox_get_settings(&options, &settings);
  return settings;
}

std::string text_from(int root, std::string text, MPI_Comm comm) {
  int length = static_cast<int>(text.size());
  check(PMPI_Bcast(&length, 1, MPI_INT, root, comm));
  text.resize(length);
  check(PMPI_Bcast(text.data(), length, MPI_CHAR, root, comm));
  return text;
}

// It keeps this group apart from every other, whatever is known of the launch.
std::string fresh_key(MPI_Comm comm) {
  std::random_device random;
  std::array<unsigned, 4> words{random(), random(), random(), random()};
  check(PMPI_Allreduce(MPI_IN_PLACE, words.data(), words.size(), MPI_UNSIGNED, MPI_BXOR, comm));
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", words[0], words[1], words[2], words[3]);
}

struct Job {
  std::string launch;
  std::string name;
};

// Rank 0's. A job's first group may lack any rank, and MPI_Init may be Fortran's, so there is no
// call in which all could be given a random launch. One serves only if the launcher is unknown.
Job agree_on_job(MPI_Comm comm) {
  static auto* const first = new Job;  // MPI may be used from atexit
  static std::mutex mutex;
  const std::string random = fresh_key(comm);
  std::unique_lock lock(mutex);
  Job own = *first;
  lock.unlock();
  if (own.launch.empty()) {
    sumbox_settings settings = settings_for(nullptr);
    if (*settings.launch == '\0') settings = settings_for(random.c_str());
    own = {settings.launch, settings.job};
  }
  Job agreed{text_from(0, own.launch, comm), text_from(0, own.name, comm)};
  lock.lock();
  if (first->launch.empty()) *first = agreed;
  return agreed;
}

bool is_true_anywhere(bool condition, MPI_Comm comm) {
  int any = condition ? 1 : 0;
  check(PMPI_Allreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_MAX, comm));
  return any != 0;
}

std::string name_of_host() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

struct Attempt {
  GroupHandle group;
  Outcome outcome = kJoined;
  std::string cause;
};

Attempt try_to_join(const sumbox_options& options, Clock::time_point box_deadline) {
  if (!allows_fallback().has_value())
    return {nullptr, kBadFallbackSetting, "set SUMBOX_FALLBACK to 0 or 1"};
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(options.timeout_ms);
  sumbox_group* group = nullptr;
  const sumbox_status status = sumbox_join(&options, &group);
  if (status == SUMBOX_OK) return {GroupHandle(group)};
  const Clock::time_point now = Clock::now();
  // The join would have waited longer for a box that is starting, but for its own short timeout.
  if (status == SUMBOX_UNREACHABLE && now >= deadline && now < box_deadline) {
    return {nullptr, kAwaitsBox};
  }
  const bool blames_others = status == SUMBOX_TIMEOUT || status == SUMBOX_RANK_LOST;
  return {nullptr, blames_others ? kMissedOthers : kFailed, sumbox_last_error()};
}

}  // namespace

GroupHandle join_together(MPI_Comm comm) {
  int rank = 0;
  int size = 0;
  check(PMPI_Comm_rank(comm, &rank));
  check(PMPI_Comm_size(comm, &size));
  const Job job = agree_on_job(comm);
  static std::atomic<bool> has_fallen_back = false;  // then no later communicator waits for a box
  const Clock::time_point box_deadline =
      Clock::now() +
      std::chrono::milliseconds(
          has_fallen_back ? 0 : settings_for(job.launch.c_str()).reconnect_timeout_ms);

  for (int64_t timeout_ms = kFirstTimeoutMs;;) {
    const std::string key = fresh_key(comm);
    Attempt own = try_to_join({.struct_size = sizeof(sumbox_options),
                               .job = job.name.c_str(),
                               .key = key.c_str(),
                               .rank = static_cast<uint32_t>(rank),
                               .size = static_cast<uint32_t>(size),
                               .timeout_ms = timeout_ms,
                               .local_first = 1,
                               .launch = job.launch.c_str()},
                              box_deadline);
    RankOutcome worst{own.outcome, rank};
    check(PMPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_2INT, MPI_MAXLOC, comm));
    if (worst.outcome == kJoined) return std::move(own.group);
    if (worst.outcome == kAwaitsBox) continue;
    if (worst.outcome == kMissedOthers && timeout_ms < kLastTimeoutMs) {
      timeout_ms *= 4;
      continue;
    }

    const std::string cause = text_from(
        worst.rank,
        fmt::format("rank {} ({}) cannot join the box: {}", rank, name_of_host(), own.cause), comm);
    if (worst.outcome == kBadFallbackSetting) throw std::runtime_error(cause);
    if (!is_true_anywhere(allows_fallback() == true, comm)) {
      throw std::runtime_error(cause + " (SUMBOX_FALLBACK=1 would use MPI instead)");
    }
    if (rank == 0) warn("MPI_Allreduce is left to MPI, since " + cause);
    has_fallen_back = true;
    return nullptr;
  }
}

}  // namespace sumbox::mpi
