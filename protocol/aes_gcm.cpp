#include "protocol/aes_gcm.hpp"

#include <intel-ipsec-mb.h>

#include "base/invariant.hpp"
#include "base/setup_error.hpp"

// The library exports these, and its header leaves them out. Its own dispatcher would link every
// cipher that it has, which adds 14 MB to each program.
extern "C" {
decltype(aes_gcm_precomp_128_sse) aes_gcm_precomp_128_vaes_avx512;
decltype(aes_gcm_enc_128_sse) aes_gcm_enc_128_vaes_avx512;
decltype(aes_gcm_dec_128_sse) aes_gcm_dec_128_vaes_avx512;
decltype(aes_gcm_precomp_128_sse) aes_gcm_precomp_128_vaes_avx2;
decltype(aes_gcm_enc_128_sse) aes_gcm_enc_128_vaes_avx2;
decltype(aes_gcm_dec_128_sse) aes_gcm_dec_128_vaes_avx2;
}

namespace sumbox {
namespace {

struct Kernels {
  uint64_t cpu_features;
  aes_gcm_precomp_t precompute;
  aes_gcm_enc_dec_t encrypt;
  aes_gcm_enc_dec_t decrypt;
};

// The library names these sets only from version 1.3, and Ubuntu 22.04 has 1.2.
constexpr uint64_t kSse =
    IMB_FEATURE_SSE4_2 | IMB_FEATURE_CMOV | IMB_FEATURE_AESNI | IMB_FEATURE_PCLMULQDQ;
constexpr uint64_t kAvx2 = kSse | IMB_FEATURE_AVX | IMB_FEATURE_AVX2 | IMB_FEATURE_BMI2;
// The library's own set for these has GFNI too, which a Zen 3 lacks and GCM does not use.
constexpr uint64_t kVaes256 = kAvx2 | IMB_FEATURE_VAES | IMB_FEATURE_VPCLMULQDQ;
constexpr uint64_t kVaes512 = kVaes256 | IMB_FEATURE_AVX512_SKX | IMB_FEATURE_GFNI |
                              IMB_FEATURE_AVX512_IFMA | IMB_FEATURE_SHANI;

constexpr std::array kFastestFirst = {
    Kernels{kVaes512, aes_gcm_precomp_128_vaes_avx512, aes_gcm_enc_128_vaes_avx512,
            aes_gcm_dec_128_vaes_avx512},
#if IMB_VERSION_NUM >= IMB_VERSION(2, 0, 0)
    Kernels{kVaes256, aes_gcm_precomp_128_vaes_avx2, aes_gcm_enc_128_vaes_avx2,
            aes_gcm_dec_128_vaes_avx2},
#endif
    Kernels{kAvx2, aes_gcm_precomp_128_avx_gen4, aes_gcm_enc_128_avx_gen4,
            aes_gcm_dec_128_avx_gen4},
    Kernels{kSse, aes_gcm_precomp_128_sse, aes_gcm_enc_128_sse, aes_gcm_dec_128_sse}};

Kernels choose_kernels() {
  uint64_t features = imb_get_feature_flags();
  // The library does not ask whether the kernel has turned those registers on.
  if (!__builtin_cpu_supports("avx512f")) features &= ~IMB_FEATURE_AVX512F;
  if (!__builtin_cpu_supports("avx2")) features &= ~IMB_FEATURE_AVX2;
  for (const Kernels& each : kFastestFirst) {
    if ((features & each.cpu_features) == each.cpu_features) return each;
  }
  throw SetupError(
      "this CPU lacks AES-NI or PCLMULQDQ, which seal the results: in a virtual machine, pass the "
      "host's CPU model through");
}

const Kernels& kernels() {
  static const Kernels chosen = choose_kernels();
  return chosen;
}

AesGcm::Tag run(aes_gcm_enc_dec_t kernel, const void* key, const AesGcm::Nonce& nonce,
                std::span<const std::byte> associated, std::span<std::byte> text) {
  gcm_context_data context;
  AesGcm::Tag tag{};
  auto* const bytes = reinterpret_cast<uint8_t*>(text.data());
  kernel(static_cast<const gcm_key_data*>(key), &context, bytes, bytes, text.size(),
         reinterpret_cast<const uint8_t*>(nonce.data()),
         reinterpret_cast<const uint8_t*>(associated.data()), associated.size(),
         reinterpret_cast<uint8_t*>(tag.data()), sizeof tag);
  ensure(tag != AesGcm::Tag{}, "the library, which leaves the tag alone if it refuses, has run");
  return tag;
}

}  // namespace

void AesGcm::check_cpu() { kernels(); }

AesGcm::AesGcm(const Key& key) {
  static_assert(sizeof(gcm_key_data) <= sizeof expanded_key_);
  const aes_gcm_precomp_t precompute = kernels().precompute;
  auto* const expanded = reinterpret_cast<gcm_key_data*>(expanded_key_.data());
  aes_keyexp_128_enc_sse(key.data(), expanded->expanded_keys);
  precompute(expanded);
}

AesGcm::Tag AesGcm::encrypt(const Nonce& nonce, std::span<const std::byte> associated,
                            std::span<std::byte> text) const {
  return run(kernels().encrypt, expanded_key_.data(), nonce, associated, text);
}

AesGcm::Tag AesGcm::decrypt(const Nonce& nonce, std::span<const std::byte> associated,
                            std::span<std::byte> text) const {
  return run(kernels().decrypt, expanded_key_.data(), nonce, associated, text);
}

}  // namespace sumbox
