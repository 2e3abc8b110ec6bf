// The CUDA engine beside a plain copy, and its variants.
#include <fmt/format.h>

#include "tests/benchmarks/engines/measure.hpp"
#include "tests/benchmarks/engines/variants.hpp"

namespace sumbox::benchmark {
namespace {

const EngineSettings kFirstGpu{.kind = EngineKind::cuda, .devices = {0}};

std::string measure_cuda_engine(const Scale& scale) {
  Packets packets(scale.jobs, Packets::Pages::huge);
  const Engines engines = make_engines(kFirstGpu, {packets.memory()});

  const size_t bytes = packets.input_bytes();
  const auto target = cuda::allocate_on_device<std::byte>(bytes);
  const auto copy = [&] {
    cuda::require(cudaMemcpy(target.get(), packets.memory().data(), bytes, cudaMemcpyHostToDevice),
                  "cannot copy to the GPU");
  };
  copy();  // the first is slower
  const std::string rows = sweep(*engines.per_lane[0], packets, scale, [&] {
    return gigabytes_per_second(bytes, scale.round_time, copy);
  });
  return fmt::format("{{{}, {}}}", rows, describe(*engines.model));
}

std::string measure_variant(const Variant& variant, const Scale& scale) {
  Packets packets(scale.jobs, Packets::Pages::huge);
  const auto resources = cuda::Resources::make(0, 1, {packets.memory()}, kFirstGpu.gpu_timeout);
  return fmt::format("{{{}}}", sweep(*variant.make(*resources), packets, scale));
}

}  // namespace

std::optional<std::string> measure_on_gpu(std::string_view mode, const Scale& scale) {
  if (mode == "cuda") return measure_cuda_engine(scale);
  std::vector<std::string_view> names;
  for (const Variant& variant : variants()) {
    if (mode == variant.name) return measure_variant(variant, scale);
    names.push_back(variant.name);
  }
  if (mode == "variants") return fmt::format("[\"{}\"]", fmt::join(names, "\", \""));
  return std::nullopt;
}

}  // namespace sumbox::benchmark
