// The load that the fold and engine benchmarks share.
#pragma once

#include <algorithm>
#include <chrono>
#include <span>
#include <vector>

#include "base/units.hpp"
#include "numeric/fold.hpp"

namespace sumbox::benchmark {

inline constexpr uint32_t kRanks = 8;
inline constexpr size_t kPacketBytes = 8 * kKiB;

// Jobs of kRanks packets, each with an output buffer of its own. The buffers are shuffled, as in a
// pool that has been in use for a while.
class Packets {
 public:
  // A box asks for huge pages, which spare a GPU misses in its page tables too.
  enum class Pages { small, huge };

  explicit Packets(size_t jobs, Pages pages = Pages::small);

  // Fills the inputs with ordinary values, and sets every job to this reduction.
  void prepare(const Reduction& reduction);
  // Throws unless every output is the oracle's.
  void check_outputs() const;
  void clear_outputs();

  std::span<const FoldJob> jobs() const { return jobs_; }
  std::span<std::byte> memory() { return memory_; }
  size_t input_bytes() const { return inputs_.size() * kPacketBytes; }

 private:
  std::vector<std::byte> memory_;
  std::vector<std::byte*> inputs_;
  std::vector<FoldJob> jobs_;
  std::vector<std::byte> expected_;
};

// GB/s of `work`, which handles `bytes` each time that it is called.
template <class Work>
double gigabytes_per_second(size_t bytes, Duration at_least, Work work) {
  const Time start = std::chrono::steady_clock::now();
  double total = 0;
  Duration elapsed{};
  for (; elapsed < at_least; elapsed = std::chrono::steady_clock::now() - start) {
    work();
    total += static_cast<double>(bytes);
  }
  return total / 1e9 / seconds(elapsed);
}

inline double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

}  // namespace sumbox::benchmark
