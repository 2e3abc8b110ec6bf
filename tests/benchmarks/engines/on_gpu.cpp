// The yardsticks that need CUDA: a plain copy, beside the engine and beside cores that only read.
#include <fmt/format.h>

#include <future>

#include "gpu_reduce/cuda/runtime.hpp"
#include "tests/benchmarks/engines/measure.hpp"

namespace sumbox::benchmark {
namespace {

// Copies the packets to GPU 0, whose engine pins them.
class PinnedCopy {
 public:
  explicit PinnedCopy(Packets& packets)
      : engines_(make_engines({.kind = EngineKind::cuda, .devices = {0}}, {packets.memory()})),
        source_(packets.memory().first(packets.input_bytes())) {
    copy();  // the first is slower
  }

  const Engines& engines() const { return engines_; }
  double rate(Duration at_least) const {
    return gigabytes_per_second(source_.size(), at_least, [this] { copy(); });
  }

 private:
  void copy() const {
    cudaError_t status = cudaMemcpyAsync(target_.get(), source_.data(), source_.size(),
                                         cudaMemcpyHostToDevice, stream_.get());
    if (status == cudaSuccess) {
      while ((status = cudaStreamQuery(stream_.get())) == cudaErrorNotReady) continue;
    }
    cuda::require(status, "cannot copy to the GPU");
  }

  Engines engines_;
  std::span<std::byte> source_;
  cuda::DeviceMemory<std::byte> target_ = cuda::allocate_on_device<std::byte>(source_.size());
  cuda::Stream stream_ = cuda::make_stream();
};

}  // namespace

std::string measure_cuda(const Scale& scale) {
  Packets packets(scale.jobs, Packets::Pages::huge);
  const PinnedCopy copy(packets);
  const std::string rows = sweep(*copy.engines().per_lane[0], packets, scale,
                                 [&] { return copy.rate(scale.round_time); });
  return fmt::format("{{{}, {}}}", rows, describe(*copy.engines().model));
}

double plain_share_together(const std::function<double()>& read, Duration round_time,
                            const Scale& scale) {
  Packets packets(scale.jobs, Packets::Pages::huge);
  const PinnedCopy copy(packets);
  std::vector<double> shares;
  while (shares.size() < scale.rounds) {
    const double apart = read() + copy.rate(round_time);
    auto reading = std::async(std::launch::async, read);
    const double copied = copy.rate(round_time);
    shares.push_back((copied + reading.get()) / apart);
  }
  return median(shares);
}

}  // namespace sumbox::benchmark
