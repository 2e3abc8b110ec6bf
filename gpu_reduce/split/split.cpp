#include "gpu_reduce/split/split.hpp"

#include <array>
#include <limits>

namespace sumbox {

void split(std::span<const FoldJob> jobs, const std::optional<CpuOffer>& cpu,
           std::span<const std::optional<GpuOffer>> gpus, std::span<Place> places) {
  // The core launches the GPUs' parts one after another, and then folds its own.
  double launching = 0;
  std::array<double, kMaxGpus> starts{};
  std::array<uint64_t, kMaxGpus + 1> bytes{};  // by place

  for (size_t job = 0; job < jobs.size(); ++job) {
    const uint64_t more = std::max<uint64_t>(input_bytes(jobs[job]), 1);
    Place best = kOnCpu;
    double best_end =
        cpu ? launching + cpu->cost.seconds_for(bytes[kOnCpu] + more) + cpu->lead_seconds
            : std::numeric_limits<double>::infinity();
    for (size_t gpu = 0; gpu < gpus.size(); ++gpu) {
      if (!gpus[gpu]) continue;
      const GpuOffer& offer = *gpus[gpu];
      if (bytes[gpu] == 0) {
        starts[gpu] = std::max(launching + offer.cost.fixed_seconds, offer.queue_seconds);
      }
      const double end = starts[gpu] + offer.cost.transfer_seconds(bytes[gpu] + more);
      if (end < best_end) {
        best = static_cast<Place>(gpu);
        best_end = end;
      }
    }
    if (best != kOnCpu && bytes[best] == 0) launching += gpus[best]->launch_seconds;
    bytes[best] += more;
    places[job] = best;
  }

  // A part that the core could fold in the time that it takes to launch is no gain.
  for (size_t gpu = 0; cpu && gpu < gpus.size(); ++gpu) {
    if (bytes[gpu] > 0 && cpu->cost.transfer_seconds(bytes[gpu]) <= gpus[gpu]->launch_seconds) {
      std::replace(places.begin(), places.end(), static_cast<Place>(gpu), kOnCpu);
    }
  }
}

}  // namespace sumbox
