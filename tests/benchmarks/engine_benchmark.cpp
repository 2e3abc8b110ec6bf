// The input that one core's engine folds per second, for several batch sizes. With a GPU, also a
// cudaMemcpy from the same pinned memory, which shows what PCIe allows. Prints JSON.
#include <fmt/format.h>

#include <stdexcept>

#include "gpu_reduce/engines.hpp"
#include "tests/benchmarks/packets.hpp"

#ifdef SUMBOX_HAS_CUDA
#include "gpu_reduce/cuda/runtime.hpp"
#endif

namespace sumbox::benchmark {
namespace {

constexpr size_t kJobs = 8192;  // 576 MiB, far more than any cache holds
constexpr Duration kMeasureTime = 300ms;

// Keeps the engine as full as it can be.
void fold_all(Engine& engine, std::span<const FoldJob> jobs, size_t batch_jobs) {
  size_t in_flight = 0;
  const auto submit_next = [&](uint32_t batch) {
    if (jobs.empty()) return;
    engine.submit(batch, jobs.first(batch_jobs));
    jobs = jobs.subspan(batch_jobs);
    ++in_flight;
  };
  for (uint32_t batch = 0; batch < Engine::kMaxBatches; ++batch) submit_next(batch);
  while (in_flight > 0) {
    const std::optional<Engine::Completion> completion = engine.poll();
    if (!completion) continue;
    if (!completion->succeeded) throw std::runtime_error("a batch failed");
    --in_flight;
    submit_next(completion->batch);
  }
}

std::string measure(const Engines& engines, Packets& packets) {
  std::vector<std::string> rows;
  for (const Type type : {Type::float32, Type::bfloat16}) {
    packets.prepare({type, type});
    for (const size_t batch_jobs : {1, 8, 32, 256}) {
      packets.clear_outputs();
      const double speed = gigabytes_per_second(packets.input_bytes(), kMeasureTime, [&] {
        fold_all(*engines.per_core[0], packets.jobs(), batch_jobs);
      });
      packets.check_outputs();
      rows.push_back(fmt::format(R"(    {{"type": "{}", "batch_jobs": {}, "gb_per_s": {:.1f}}})",
                                 name_of(type), batch_jobs, speed));
    }
  }
  return fmt::format("  \"{}\": [\n{}]", engines.name, fmt::join(rows, ",\n"));
}

#ifdef SUMBOX_HAS_CUDA
double pinned_copy_speed(std::span<const std::byte> pinned) {
  struct Target {
    std::byte bytes[kJobs * kRanks * kPacketBytes];
  };
  const auto target = cuda::allocate_on_device<Target>();
  const auto copy = [&] {
    cuda::require(cudaMemcpy(target.get(), pinned.data(), sizeof(Target), cudaMemcpyHostToDevice),
                  "cannot copy to the GPU");
  };
  copy();  // the first is slower
  return gigabytes_per_second(sizeof(Target), kMeasureTime, copy);
}
#endif

void run() {
  Packets packets(kJobs);
  const Engines chosen = make_engines(EngineKind::automatic, 1, {packets.memory()});
  std::vector<std::string> parts = {measure(make_engines(EngineKind::cpu, 1, {}), packets)};
#ifdef SUMBOX_HAS_CUDA
  if (chosen.name == "cuda") {
    parts.push_back(measure(chosen, packets));
    parts.push_back(
        fmt::format(R"(  "pinned_copy_gb_per_s": {:.1f})", pinned_copy_speed(packets.memory())));
  }
#endif
  fmt::print("{{\"ranks\": {}, \"packet_bytes\": {}, \"auto\": \"{}\", \"reason\": {:?},\n{}}}\n",
             kRanks, kPacketBytes, chosen.name, chosen.reason, fmt::join(parts, ",\n"));
}

}  // namespace
}  // namespace sumbox::benchmark

int main() { sumbox::benchmark::run(); }
