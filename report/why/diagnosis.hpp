// What limits a job. docs/why.md gives the rules.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "report/why/sampler.hpp"

namespace sumbox {

enum class Cause : uint8_t {
  job,
  late_rank,
  worker_link,
  box_port,
  network,  // a worker's link or a port, where the box cannot tell which
  loss,
  policy,
  box_cores,
  window,
};

constexpr const char* name_of(Cause cause) {
  constexpr std::array kNames = {"job",  "late_rank", "worker_link", "box_port", "network",
                                 "loss", "policy",    "box_cores",   "window"};
  return kNames[static_cast<size_t>(cause)];
}

// What a part of the job's time went to.
struct Finding {
  Cause cause = Cause::job;
  std::string summary;
  std::vector<std::string> evidence;
  double share = 0;  // of the time
  // Those that it is about, if any.
  std::optional<uint32_t> rank;
  std::string host;
  std::string nic;
  std::string port;
};

struct Diagnosis {
  std::string tenant;
  std::string job;
  uint32_t group = 0;  // the one that the job spent most time in
  std::string key;
  uint32_t groups = 0;
  uint32_t ranks = 0;
  double seconds = 0;
  std::vector<Finding> findings;  // at least one, and the largest share first
};

struct Question {
  std::string job;
  std::optional<std::string> tenant;  // needed only where several have a job of that name
};

inline constexpr size_t kSamplesForWhy = 5;

// The tenant whose job is meant. Throws a SetupError if there is none, or more than one.
std::string find_owner(const Report& report, const Question& asked);

// From two reports or more. It names no other job or tenant, so the job's owner may see it. Throws
// a SetupError if the job was not there for two of them.
Diagnosis diagnose(const Samples& samples, const Question& question);

std::string describe(const Diagnosis& diagnosis);  // lines for a terminal

}  // namespace sumbox
