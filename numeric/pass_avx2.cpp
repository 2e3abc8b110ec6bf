// Compiled with AVX2 and F16C, so nothing here may run before best_simd() has found both.
#include <immintrin.h>

#include "numeric/vector_pass.hpp"

namespace sumbox {
namespace {

struct Avx2 {
  template <class T>
  using Of [[gnu::vector_size(32)]] = T;

  static Of<uint32_t> load_halves(const std::byte* from) {
    return Of<uint32_t>(_mm256_cvtepu16_epi32(load_128(from)));
  }

  static void store_halves(Of<uint32_t> halves, std::byte* to) {
    const auto words = __m256i(halves);
    store_128(_mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)),
              to);
  }

  static Of<float> load_float16(const std::byte* from) { return _mm256_cvtph_ps(load_128(from)); }

  static void store_float16(Of<float> values, std::byte* to) {
    store_128(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT), to);
  }

  static __m128i load_128(const std::byte* from) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from));
  }

  static void store_128(__m128i bits, std::byte* to) {
    _mm_storeu_si128(reinterpret_cast<__m128i_u*>(to), bits);
  }
};

}  // namespace

Pass avx2_pass(Reduction reduction) { return PassFinder<Avx2>::find(reduction); }

}  // namespace sumbox
