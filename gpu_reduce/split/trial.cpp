#include "gpu_reduce/split/trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "base/buffer.hpp"
#include "gpu_reduce/cuda/gpus.hpp"

namespace sumbox {
namespace {

constexpr uint32_t kTrialRanks = 8;
constexpr size_t kTrialPacketBytes = 8 * kKiB;
// An odd number of cache lines, as in a pool, spreads the packets over the cache's sets.
constexpr size_t kTrialStride = kTrialPacketBytes + kBufferAlignment;
constexpr size_t kTrialBatchJobs = 48;
constexpr Duration kTrialTime = 20ms;
constexpr const char* kTrialFix =
    "run scripts/gpu-check for the details, leave that GPU out of reduce.devices";

Time trial_clock() { return std::chrono::steady_clock::now(); }

// Never zero, even where the clock is coarse.
double seconds_since(Time start) { return seconds(std::max(trial_clock() - start, Duration(1))); }

// A thread that is descheduled spoils a few samples, and not their median.
double median_of(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

}  // namespace

Trial::Trial(std::string name, Engine& engine, std::span<std::byte> scratch, const Regions& regions,
             Duration timeout)
    : name_(std::move(name)),
      engine_(engine),
      timeout_(timeout),
      outputs_(scratch.first(scratch.size() / 2)),
      own_inputs_(scratch.last(scratch.size() / 2)),
      packets_(own_inputs_) {
  static_assert(kTrialBatchJobs * kTrialStride <= sizeof(TrialScratch) / 2);
  for (const std::span<std::byte> region : regions) {
    if (region.size() <= packets_.size()) continue;
    packets_ = region.subspan(-reinterpret_cast<uintptr_t>(region.data()) % kBufferAlignment);
  }
}

uint32_t Trial::wait_for_batch() {
  const Time deadline = trial_clock() + timeout_;
  for (bool in_time = true; in_time;) {
    in_time = trial_clock() < deadline;
    const std::optional<Engine::Completion> completion = engine_.poll();
    if (!completion) continue;
    if (completion->succeeded) return completion->batch;
    throw CudaUnavailable(fmt::format("{} failed a trial batch ({})", name_,
                                      completion->fault ? completion->fault : "it was refused"),
                          kTrialFix);
  }
  throw CudaUnavailable(name_ + " did not finish a trial batch", kTrialFix);
}

void Trial::check_bits() {
  constexpr uint16_t kRanks = 3;
  constexpr size_t kBytes = 1024;
  std::minstd_rand random;
  for (std::byte& byte : own_inputs_.first(kRanks * kBytes))
    byte = static_cast<std::byte>(random());
  std::array<const std::byte*, kRanks> inputs{};
  for (size_t rank = 0; rank < kRanks; ++rank) inputs[rank] = &own_inputs_[rank * kBytes];

  for (const Type type :
       {Type::float32, Type::float64, Type::float16, Type::bfloat16, Type::int8}) {
    std::byte* const expected = &outputs_[kBytes];
    FoldJob job{
        {type, type, Op::avg, kRanks}, inputs.data(), kRanks, expected, kBytes / size_of(type)};
    fold(job);
    job.output = outputs_.data();
    engine_.submit(0, {&job, 1});
    wait_for_batch();
    if (std::memcmp(job.output, expected, kBytes) != 0) {
      throw CudaUnavailable(fmt::format("{} did not get a trial of {} right", name_, name_of(type)),
                            kTrialFix);
    }
  }
}

Trial::Delays Trial::time_smallest_batch() {
  constexpr size_t kRounds = 31;
  std::array<const std::byte*, kTrialRanks> inputs{};
  take_packets(inputs);
  const FoldJob job{
      {}, inputs.data(), kTrialRanks, outputs_.data(), kBufferAlignment / sizeof(float)};
  std::vector<double> to_submit;
  std::vector<double> to_end;
  while (to_end.size() < kRounds) {
    const Time start = trial_clock();
    engine_.submit(0, {&job, 1});
    to_submit.push_back(seconds_since(start));
    wait_for_batch();
    to_end.push_back(seconds_since(start));
  }
  return {median_of(to_submit), median_of(to_end)};
}

void Trial::take_packets(std::span<const std::byte*> inputs) {
  // Far apart, as in a pool that has been in use. Being prime, it comes to every packet.
  constexpr size_t kStep = 1'000'003;
  for (const std::byte*& input : inputs) {
    input = &packets_[next_packet_++ * kStep % (packets_.size() / kTrialStride) * kTrialStride];
  }
}

// The batches in flight all write to the same outputs, which nothing reads.
double Trial::bandwidth(double start) {
  struct Batch {
    std::array<const std::byte*, kTrialBatchJobs * kTrialRanks> inputs;
    std::array<FoldJob, kTrialBatchJobs> jobs;
  };
  std::array<Batch, Engine::kMaxBatches> batches;
  const auto submit = [&](uint32_t number) {
    Batch& batch = batches[number];
    take_packets(batch.inputs);
    for (size_t job = 0; job < kTrialBatchJobs; ++job) {
      batch.jobs[job] = {{},
                         &batch.inputs[job * kTrialRanks],
                         kTrialRanks,
                         &outputs_[job * kTrialStride],
                         kTrialPacketBytes / sizeof(float)};
    }
    engine_.submit(number, batch.jobs);
  };

  const size_t packets = packets_.size() / kTrialStride;
  next_packet_ = static_cast<size_t>(start * static_cast<double>(packets));
  for (uint32_t number = 0; number < batches.size(); ++number) submit(number);
  std::vector<double> rounds;  // of one batch for each in flight
  const Time end = trial_clock() + kTrialTime;
  do {
    const Time round_start = trial_clock();
    for (size_t ended = 0; ended < batches.size(); ++ended) submit(wait_for_batch());
    rounds.push_back(seconds_since(round_start));
  } while (trial_clock() < end);
  for (size_t ended = 0; ended < batches.size(); ++ended) wait_for_batch();
  return static_cast<double>(batches.size() * input_bytes(batches[0].jobs)) / median_of(rounds);
}

}  // namespace sumbox
