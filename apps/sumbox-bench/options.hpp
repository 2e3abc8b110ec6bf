#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "apps/sumbox-bench/case.hpp"

namespace sumbox::bench {

struct Options {
  sumbox_kind kind = SUMBOX_ALL_REDUCE;
  std::vector<uint64_t> sizes;  // in bytes
  std::vector<ElementType> types;
  std::vector<sumbox_op> ops;
  std::optional<uint32_t> root;  // none means each rank in turn
  std::vector<Placement> placements;
  uint32_t iterations = 20;
  uint32_t warmups = 5;
  uint32_t checks = 1;
  uint32_t timeout_seconds = 300;
  bool json = false;
};

// Gives nothing after printing --help or --version. A bad command line throws a SetupError.
std::optional<Options> parse_options(int argc, const char* const* argv);

// The table's rows, in order.
std::vector<Case> list_cases(const Options& options, uint32_t ranks);

}  // namespace sumbox::bench
