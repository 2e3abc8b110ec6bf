// A problem of sharing, with nothing of networks in it: who wants how much of which resources.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

namespace sumbox {

inline constexpr double kNoLimit = std::numeric_limits<double>::infinity();

struct Load {
  uint32_t resource = 0;
  double per_unit = 0;  // of the claim's rate; above zero
};

// What one group wants.
struct Claim {
  double demand = kNoLimit;
  std::vector<Load> loads;  // at most one for each resource
};

using JobClaims = std::vector<Claim>;

struct TenantClaims {
  double weight = 1;
  double min = 0;  // a ceiling is a resource that all of the tenant's claims load
  std::vector<JobClaims> jobs;
};

struct Resource {
  enum class Kind : uint8_t {
    shared,   // asking too much of it harms others
    sole,     // one job has it to itself, so it can be left to do its own limiting
    ceiling,  // it is only a rule
  };

  double capacity = 0;  // finite
  Kind kind = Kind::shared;
};

// Answers are listed as the claims are: tenant by tenant, and job by job.
struct Claims {
  std::vector<Resource> resources;
  std::vector<TenantClaims> tenants;
};

struct Portion {
  double rate = 0;
  std::optional<uint32_t> bound;  // the resource that allows no more
};

}  // namespace sumbox
