#include "base/invariant.hpp"

#include <cstdio>
#include <cstdlib>

namespace sumbox {

void invariant_broken(const char* what, const char* file, int line) {
  std::fprintf(stderr, "sumbox: internal error at %s:%d: expected that %s\n", file, line, what);
  std::abort();
}

}  // namespace sumbox
