// Built with -mavx2. It includes no C++ header, whose inline functions other files could then
// share.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace sumbox {

uint64_t digest_with_avx2(const void* data, size_t size) { return XXH3_64bits(data, size); }

}  // namespace sumbox
