// What went where, for the line that rank 0 prints at the end. Small calls are not counted, which
// would slow them.
#pragma once

#include <cstdint>
#include <string>

#include "job.hpp"

namespace sumbox::mpi {

enum class LeftFor { type, placement, join, limit, fallback };

void count_carried(uint64_t bytes);
void count_left(LeftFor reason);

std::string summary(const Job& job);

}  // namespace sumbox::mpi
