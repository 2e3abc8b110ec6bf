#pragma once

namespace sumbox {

[[noreturn]] void invariant_broken(const char* what, const char* file, int line);

// Aborts when something that this code guarantees is false. Never for what a peer controls.
inline void ensure(bool holds, const char* what, const char* file = __builtin_FILE(),
                   int line = __builtin_LINE()) {
  if (!holds) invariant_broken(what, file, line);
}

}  // namespace sumbox
