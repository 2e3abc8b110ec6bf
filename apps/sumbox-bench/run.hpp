#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "apps/sumbox-bench/options.hpp"

namespace sumbox::bench {

// The ranks that are measured together.
class Group {
 public:
  virtual ~Group() = default;

  virtual sumbox_info info() const = 0;
  // Returns when the collective has ended, or throws a SetupError. Either way the buffers are the
  // caller's again.
  virtual void run(const sumbox_collective& collective) = 0;
};

// Measures every case, and returns how many elements were wrong. Every rank calls this with the
// same options, and gets the same results. Rank 0 alone calls `print`.
uint64_t run_cases(Group& group, const Options& options,
                   const std::function<void(const std::string&)>& print);

Measurement summarize(const Case& test, std::vector<double> times_us);

}  // namespace sumbox::bench
