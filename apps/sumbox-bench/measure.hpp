#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "apps/sumbox-bench/group.hpp"
#include "apps/sumbox-bench/options.hpp"

namespace sumbox::bench {

struct Measurement {
  double time_us = 0;  // the mean
  double median_us = 0;
  double p99_us = 0;
  double algbw = 0;  // in GB/s, as is busbw
  double busbw = 0;
  std::optional<uint64_t> wrong;  // elements, over all ranks; none where nothing was checked
};

struct Result {
  Case test;
  std::optional<Measurement> out_of_place;
  std::optional<Measurement> in_place;
};

// Every rank calls this with the same cases, and gets the same results.
class Bench {
 public:
  Bench(Group& group, const Options& options) : group_(group), options_(options) {}

  Result measure(const Case& test);
  std::optional<uint64_t> wrong() const { return wrong_; }  // in all cases so far

 private:
  Measurement measure(const Case& test, Placement placement);
  void barrier();
  void sum_over_ranks(void* numbers, size_t count, sumbox_type type);

  Group& group_;
  const Options& options_;
  uint64_t seed_ = 0;  // new for each fill, so that an earlier result is never right
  std::optional<uint64_t> wrong_;
};

Measurement summarize(const Case& test, std::vector<double> times_us);

}  // namespace sumbox::bench
