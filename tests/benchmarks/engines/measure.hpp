// Each measurement returns a JSON object, and throws if a result is not the oracle's.
#pragma once

#include <functional>
#include <string>

#include "gpu_reduce/split/engines.hpp"
#include "tests/benchmarks/packets.hpp"

namespace sumbox::benchmark {

struct Scale {
  size_t jobs;
  size_t rounds;  // a figure is their median
  Duration round_time;
};
inline constexpr Scale kFullScale{8192, 5, 60ms};  // 576 MiB, far more than any cache holds
inline constexpr Scale kSmallScale{256, 1, 1ms};

// Keeps the engine as full as it can be, from the calling thread, until all jobs are done.
void fold_all(Engine& engine, std::span<const FoldJob> jobs, size_t batch_jobs);

// The members "rows", with the rate for each type and size of batch, and "lone_job_us". If there is
// a `yardstick`, it takes turns with the engine, and each row has its rate too.
std::string sweep(Engine& engine, Packets& packets, const Scale& scale,
                  const std::function<double()>& yardstick = {});
// The member "model".
std::string describe(const Roofline& model);

// What `read`, which returns its GB/s, and a copy to the GPU carry at once, over their sum apart.
// They share nothing but the machine's memory.
double plain_share_together(const std::function<double()>& read, Duration round_time,
                            const Scale& scale);

std::string measure_cpu(const Scale& scale);
std::string measure_split(size_t cores, const Scale& scale);
std::string measure_cuda(const Scale& scale);

}  // namespace sumbox::benchmark
