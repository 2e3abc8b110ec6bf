#include "tests/benchmarks/plain_read.hpp"

#include "numeric/simd.hpp"
#include "tests/benchmarks/packets.hpp"

namespace sumbox::benchmark {
namespace {

constexpr size_t kLineBytes = 64;

// Reads kStreams packets side by side. The loads are volatile, so nothing need be done with them.
template <size_t kVectorBytes, uint32_t kStreams, size_t kPrefetchBytes>
[[gnu::always_inline]] inline void read_with(const FoldJob& job) {
  using Vector [[gnu::vector_size(kVectorBytes), gnu::may_alias]] = uint64_t;
  constexpr size_t kStepBytes = kLineBytes * kRanks / kStreams;
  for (uint32_t first = 0; first < kRanks; first += kStreams) {
    for (size_t step = 0; step < kPacketBytes; step += kStepBytes) {
#pragma GCC unroll 8
      for (size_t index = 0; index < kRanks; ++index) {
        const std::byte* const line =
            job.inputs[first + index % kStreams] + step + index / kStreams * kLineBytes;
        if (kPrefetchBytes > 0) __builtin_prefetch(line + kPrefetchBytes);
        for (size_t offset = 0; offset < kLineBytes; offset += kVectorBytes) {
          [[maybe_unused]] const Vector loaded =
              *reinterpret_cast<const volatile Vector*>(line + offset);
        }
      }
    }
  }
}

template <uint32_t kStreams, size_t kPrefetchBytes>
[[gnu::target("avx2")]] void read_with_avx2(const FoldJob& job) {
  read_with<32, kStreams, kPrefetchBytes>(job);
}

template <uint32_t kStreams, size_t kPrefetchBytes>
void read_packets(const FoldJob& job) {
  if (best_simd() == Simd::avx2) return read_with_avx2<kStreams, kPrefetchBytes>(job);
  read_with<16, kStreams, kPrefetchBytes>(job);
}

constexpr PlainRead kPlainReads[] = {
    {"one packet at a time", read_packets<1, 0>},
    {"one packet at a time, prefetching 1024 bytes ahead", read_packets<1, 1024>},
    {"2 packets side by side", read_packets<2, 0>},
    {"4 packets side by side", read_packets<4, 0>},
    {"4 packets side by side, prefetching 512 bytes ahead", read_packets<4, 512>},
    {"8 packets side by side", read_packets<8, 0>},
    {"8 packets side by side, prefetching 256 bytes ahead", read_packets<8, 256>},
    {"8 packets side by side, prefetching 512 bytes ahead", read_packets<8, 512>},
};

}  // namespace

std::span<const PlainRead> plain_reads() { return kPlainReads; }

}  // namespace sumbox::benchmark
