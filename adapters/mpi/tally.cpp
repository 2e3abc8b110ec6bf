#include "tally.hpp"

#include <fmt/core.h>

#include <array>
#include <atomic>

#include "base/units.hpp"

namespace sumbox::mpi {
namespace {

constexpr std::array kReasons = {"for their type or operation", "for where their ranks are",
                                 "before their communicator had joined",
                                 "on communicators past the limit", "for want of a box"};

std::atomic<uint64_t> carried_calls = 0;
std::atomic<uint64_t> carried_bytes = 0;
std::array<std::atomic<uint64_t>, kReasons.size()> left_calls{};

}  // namespace

void count_carried(uint64_t bytes) {
  ++carried_calls;
  carried_bytes += bytes;
}

void count_left(LeftFor reason) { ++left_calls[static_cast<size_t>(reason)]; }

std::string summary(const Job& job) {
  if (job.why_all_stay) return "all calls were left to MPI, since " + *job.why_all_stay;
  std::string left;
  if (job.min_all_reduce_bytes > 0)
    left = ", all under " + size_to_string(job.min_all_reduce_bytes);
  if (job.min_rooted_bytes > job.min_all_reduce_bytes)
    left += ", reduces and broadcasts under " + size_to_string(job.min_rooted_bytes);
  for (size_t reason = 0; reason < kReasons.size(); ++reason) {
    if (const uint64_t calls = left_calls[reason]; calls > 0)
      left += fmt::format(", {} {}", calls, kReasons[reason]);
  }
  return fmt::format("rank 0's calls through the box: {} ({}). Left to MPI:{}",
                     carried_calls.load(), size_to_string(carried_bytes),
                     left.empty() ? " none" : left.substr(1));
}

}  // namespace sumbox::mpi
