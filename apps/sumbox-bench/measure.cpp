#include "apps/sumbox-bench/measure.hpp"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "apps/sumbox-bench/workload.hpp"

namespace sumbox::bench {
namespace {

// nccl-tests' factors: what a ring puts on each link, for each byte of the tensor.
double bus_factor(const Case& test) {
  const double others = (test.ranks - 1.0) / test.ranks;
  if (test.kind == SUMBOX_ALL_REDUCE) return 2 * others;
  return has_root(test.kind) ? 1 : others;
}

// Integers that are summed in place again and again wrap to zero, and a chunk of zeros travels
// without its payload, which would flatter the box.
bool decays_to_zero(const Case& test, Placement placement) {
  return placement == Placement::in_place && reduces(test.kind) && !test.type.is_float() &&
         test.type.id != SUMBOX_BOOL && (test.op == SUMBOX_SUM || test.op == SUMBOX_AVG);
}

}  // namespace

Result Bench::measure(const Case& test) {
  Result result = {test};
  for (const Placement placement : options_.placements) {
    (placement == Placement::in_place ? result.in_place : result.out_of_place) =
        measure(test, placement);
  }
  return result;
}

Measurement Bench::measure(const Case& test, Placement placement) {
  Workload workload(test, placement, group_.info().rank);
  const sumbox_collective collective = workload.collective();

  std::vector<double> times_us;
  times_us.reserve(options_.iterations);
  for (uint32_t i = 0; i < options_.warmups + options_.iterations; ++i) {
    if (i == 0 || decays_to_zero(test, placement)) {
      workload.fill(Values(test, ++seed_));
      barrier();
    }
    const auto start = std::chrono::steady_clock::now();
    group_.run(collective);
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    if (i >= options_.warmups) times_us.push_back(time.count() / test.ranks);
  }
  sum_over_ranks(times_us.data(), times_us.size(), SUMBOX_FLOAT64);
  Measurement measurement = summarize(test, std::move(times_us));
  if (options_.checks == 0) return measurement;

  uint64_t wrong_here = 0;
  for (uint32_t i = 0; i < options_.checks; ++i) {
    const Values values(test, ++seed_);
    workload.fill(values);
    group_.run(collective);
    wrong_here += workload.count_wrong(values);
  }
  uint64_t wrong = wrong_here;
  sum_over_ranks(&wrong, 1, SUMBOX_UINT64);
  // The sum has come through the box that is under test.
  measurement.wrong = std::max(wrong, wrong_here);
  wrong_ = wrong_.value_or(0) + *measurement.wrong;
  return measurement;
}

void Bench::barrier() {
  group_.run({.struct_size = sizeof(sumbox_collective), .kind = SUMBOX_BARRIER});
}

void Bench::sum_over_ranks(void* numbers, size_t count, sumbox_type type) {
  group_.run({.struct_size = sizeof(sumbox_collective),
              .input = numbers,
              .output = numbers,
              .count = count,
              .type = type});
}

Measurement summarize(const Case& test, std::vector<double> times_us) {
  std::sort(times_us.begin(), times_us.end());
  const size_t count = times_us.size();
  const double mean =
      std::accumulate(times_us.begin(), times_us.end(), 0.0) / static_cast<double>(count);
  const double algbw = mean > 0 ? static_cast<double>(test.bytes()) / mean / 1e3 : 0;
  return {.time_us = mean,
          .median_us = (times_us[(count - 1) / 2] + times_us[count / 2]) / 2,
          .p99_us = times_us[(count * 99 + 99) / 100 - 1],
          .algbw = algbw,
          .busbw = algbw * bus_factor(test)};
}

}  // namespace sumbox::bench
