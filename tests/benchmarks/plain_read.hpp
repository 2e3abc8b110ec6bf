// The yardstick for fold(): reading a job's inputs, and writing nothing.
#pragma once

#include <span>

#include "numeric/fold.hpp"

namespace sumbox::benchmark {

// Which way is fastest depends on the CPU and on where the bytes are, so a benchmark tries all.
struct PlainRead {
  const char* name;
  void (*read)(const FoldJob& job);
};

std::span<const PlainRead> plain_reads();

}  // namespace sumbox::benchmark
