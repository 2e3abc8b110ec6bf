#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "apps/sumbox-bench/group.hpp"
#include "apps/sumbox-bench/options.hpp"

namespace sumbox::bench {

// Measures every case, and returns how many elements were wrong. Rank 0 alone calls `print`.
uint64_t run_cases(Group& group, const Options& options,
                   const std::function<void(const std::string&)>& print);

}  // namespace sumbox::bench
