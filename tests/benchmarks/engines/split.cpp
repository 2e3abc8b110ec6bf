// The CPU and the GPUs apart and together, beside the model's prediction and the memory's
// bandwidth.
#include <fmt/format.h>

#include <future>
#include <thread>

#include "tests/benchmarks/engines/measure.hpp"
#include "tests/benchmarks/plain_read.hpp"

namespace sumbox::benchmark {
namespace {

// Four lanes' batches then fit GpuAccount::kMaxJobs, so none of the GPU's spill onto the CPU.
constexpr size_t kSplitBatchJobs = 128;

// In GB/s. Each thread does `work` on its own slice of the jobs, again and again.
double rate_on_threads(size_t threads, std::span<const FoldJob> jobs, Duration at_least,
                       const std::function<void(size_t, std::span<const FoldJob>)>& work) {
  const Time start = std::chrono::steady_clock::now();
  std::vector<std::future<uint64_t>> done;
  for (size_t thread = 0; thread < threads; ++thread) {
    const size_t first = thread * jobs.size() / threads;
    const auto slice = jobs.subspan(first, (thread + 1) * jobs.size() / threads - first);
    done.push_back(std::async(std::launch::async, [=, &work] {
      uint64_t passes = 0;
      for (; passes == 0 || std::chrono::steady_clock::now() < start + at_least; ++passes) {
        work(thread, slice);
      }
      return passes * input_bytes(slice);
    }));
  }
  double bytes = 0;
  for (std::future<uint64_t>& thread : done) bytes += static_cast<double>(thread.get());
  return bytes / 1e9 / seconds(std::chrono::steady_clock::now() - start);
}

// The fastest way in which all of this machine's CPUs can read the packets.
double memory_rate(const Packets& packets, const Scale& scale) {
  double best = 0;
  for (const PlainRead& way : plain_reads()) {
    best = std::max(best, rate_on_threads(std::thread::hardware_concurrency(), packets.jobs(),
                                          2 * scale.round_time, [&](size_t, auto slice) {
                                            for (const FoldJob& job : slice) way.read(job);
                                          }));
  }
  return best;
}

// What the machine itself leaves of two rates when they run together: bare folds, and a copy.
double plain_share(size_t cores, const Packets& packets, const Scale& scale) {
  const Duration round_time = 5 * scale.round_time;
  const auto fold_jobs = [](size_t, std::span<const FoldJob> slice) {
    for (const FoldJob& job : slice) fold(job);
  };
  return plain_share_together(
      [&] { return rate_on_threads(cores, packets.jobs(), round_time, fold_jobs); }, round_time,
      scale);
}

std::string measure_kind(EngineKind kind, size_t cores, Packets& packets, const Scale& scale) {
  const Engines engines = make_engines({.kind = kind, .lanes = cores}, {packets.memory()});
  const auto round = [&] {
    return rate_on_threads(cores, packets.jobs(), 5 * scale.round_time,
                           [&](size_t lane, auto slice) {
                             fold_all(*engines.per_lane[lane], slice, kSplitBatchJobs);
                           });
  };
  packets.clear_outputs();
  const double at_start = engines.model->capacity() / 1e9;
  round();
  const double predicted = engines.model->capacity() / 1e9;  // before the rounds that count
  std::vector<double> rates;
  while (rates.size() < scale.rounds) rates.push_back(round());
  packets.check_outputs();
  return fmt::format(R"({{"engine": "{}", "gb_per_s": {:.3f}, "predicted_gb_per_s": {:.3f}, )"
                     R"("predicted_at_start_gb_per_s": {:.3f}, {}}})",
                     engines.name, median(rates), predicted, at_start, describe(*engines.model));
}

}  // namespace

std::string measure_split(size_t cores, const Scale& scale) {
  Packets packets(scale.jobs, Packets::Pages::huge);
  packets.prepare({});
  const std::string cpu = measure_kind(EngineKind::cpu, cores, packets, scale);
  const std::string together = measure_kind(EngineKind::automatic, cores, packets, scale);
  const std::string gpus = measure_kind(EngineKind::cuda, cores, packets, scale);
  return fmt::format(R"({{"cores": {}, "memory_gb_per_s": {:.3f}, "plain_share_together": {:.3f}, )"
                     R"("cpu": {}, "cuda": {}, "auto": {}}})",
                     cores, memory_rate(packets, scale), plain_share(cores, packets, scale), cpu,
                     gpus, together);
}

}  // namespace sumbox::benchmark
