// For any x86-64 CPU.
#include <emmintrin.h>

#include "numeric/vector_pass.hpp"

namespace sumbox {
namespace {

struct Sse2 {
  template <class T>
  using Of [[gnu::vector_size(16)]] = T;

  static Of<uint32_t> load_halves(const std::byte* from) {
    const __m128i halves = _mm_loadl_epi64(reinterpret_cast<const __m128i_u*>(from));
    return Of<uint32_t>(_mm_unpacklo_epi16(halves, _mm_setzero_si128()));
  }

  static void store_halves(Of<uint32_t> halves, std::byte* to) {
    // The only packing instruction saturates as signed, so extend the sign first.
    const __m128i extended = _mm_srai_epi32(__m128i(halves << 16), 16);
    _mm_storel_epi64(reinterpret_cast<__m128i_u*>(to), _mm_packs_epi32(extended, extended));
  }

  static Of<float> load_float16(const std::byte* from) {
    return Arithmetic<Sse2>::from_float16(load_halves(from));
  }

  static void store_float16(Of<float> values, std::byte* to) {
    store_halves(Arithmetic<Sse2>::to_float16(values), to);
  }
};

}  // namespace

Pass sse2_pass(Reduction reduction) { return PassFinder<Sse2>::find(reduction); }

}  // namespace sumbox
