#include "join.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <random>
#include <stdexcept>

#include "errors.hpp"

namespace sumbox::mpi {
namespace {

// A rank that cannot reach the box can say so only once the others have stopped waiting for it
// there. So they wait briefly, and longer only if nobody has anything worse to report.
constexpr int64_t kFirstTimeoutMs = 2'000;
constexpr int64_t kLastTimeoutMs = 32'000;

enum Outcome : int { kJoined, kMissedOthers, kFailed, kBadFallbackSetting };

// Laid out as MPI_2INT.
struct RankOutcome {
  int outcome = kJoined;
  int rank = 0;
};

std::string variable(const char* name, const char* otherwise) {
  const char* const value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

std::string text_from(int root, std::string text, MPI_Comm comm) {
  int length = static_cast<int>(text.size());
  check(PMPI_Bcast(&length, 1, MPI_INT, root, comm));
  text.resize(length);
  check(PMPI_Bcast(text.data(), length, MPI_CHAR, root, comm));
  return text;
}

// Job labels repeat, so the key is what keeps this group apart from every other.
std::string fresh_key(MPI_Comm comm) {
  std::random_device random;
  std::array<unsigned, 4> words{random(), random(), random(), random()};
  check(PMPI_Allreduce(MPI_IN_PLACE, words.data(), words.size(), MPI_UNSIGNED, MPI_BXOR, comm));
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", words[0], words[1], words[2], words[3]);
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

Attempt try_to_join(const sumbox_options& options, const std::string& fallback) {
  if (fallback != "0" && fallback != "1") {
    return {nullptr, kBadFallbackSetting, "set SUMBOX_FALLBACK to 0 or 1"};
  }
  sumbox_group* group = nullptr;
  const sumbox_status status = sumbox_join(&options, &group);
  if (status == SUMBOX_OK) return {GroupHandle(group)};
  const bool blames_others = status == SUMBOX_TIMEOUT || status == SUMBOX_RANK_LOST;
  return {nullptr, blames_others ? kMissedOthers : kFailed, sumbox_last_error()};
}

}  // namespace

GroupHandle join_together(MPI_Comm comm) {
  int rank = 0;
  int size = 0;
  check(PMPI_Comm_rank(comm, &rank));
  check(PMPI_Comm_size(comm, &size));
  const std::string job = text_from(0, variable("SUMBOX_JOB", "mpi"), comm);
  const std::string fallback = variable("SUMBOX_FALLBACK", "0");

  for (int64_t timeout_ms = kFirstTimeoutMs;; timeout_ms *= 4) {
    const std::string key = fresh_key(comm);
    Attempt own = try_to_join({.struct_size = sizeof(sumbox_options),
                               .job = job.c_str(),
                               .key = key.c_str(),
                               .rank = static_cast<uint32_t>(rank),
                               .size = static_cast<uint32_t>(size),
                               .timeout_ms = timeout_ms,
                               .local_first = 1},
                              fallback);
    RankOutcome worst{own.outcome, rank};
    check(PMPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_2INT, MPI_MAXLOC, comm));
    if (worst.outcome == kJoined) return std::move(own.group);
    if (worst.outcome == kMissedOthers && timeout_ms < kLastTimeoutMs) continue;

    const std::string cause = text_from(
        worst.rank,
        fmt::format("rank {} ({}) cannot join the box: {}", rank, name_of_host(), own.cause), comm);
    if (worst.outcome == kBadFallbackSetting) throw std::runtime_error(cause);
    if (!is_true_anywhere(fallback == "1", comm)) {
      throw std::runtime_error(cause + " (SUMBOX_FALLBACK=1 would use MPI instead)");
    }
    if (rank == 0) warn("MPI_Allreduce is left to MPI, since " + cause);
    return nullptr;
  }
}

}  // namespace sumbox::mpi
