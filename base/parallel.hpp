#pragma once

#include <algorithm>
#include <functional>

#include "base/units.hpp"

namespace sumbox {

// Lets code that has no threads of its own share a pass over many bytes with its owner's.
struct Parallel {
  using Part = std::function<void(size_t part)>;

  size_t threads = 1;
  // Runs every part, on any threads and in any order, and returns when all are done.
  std::function<void(size_t parts, const Part&)> run;
  size_t least_part_bytes = 64 * kKiB;  // less is not worth another thread's time

  // Calls work(i) for each i below `count`. No two calls may write the same memory.
  void for_each(size_t count, size_t bytes_in_all, const auto& work) const {
    const size_t parts =
        std::max<size_t>(std::min({threads, count, bytes_in_all / least_part_bytes}), 1);
    const auto run_part = [&](size_t part) {
      const size_t end = count * (part + 1) / parts;
      for (size_t i = count * part / parts; i < end; ++i) work(i);
    };
    parts == 1 ? run_part(0) : run(parts, std::cref(run_part));
  }
};

}  // namespace sumbox
