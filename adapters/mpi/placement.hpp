// Where a communicator's ranks are, and so whether the box can beat MPI on it.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <span>
#include <vector>

namespace sumbox::mpi {

// Among n servers, MPI's best all-reduce puts 2(n-1)/n copies on each link, and the box one.
inline constexpr size_t kFewestServers = 3;

struct Placement {
  int rank = 0;
  // The ranks in MPI_COMM_WORLD. None if the box cannot take this communicator at all.
  std::vector<int> members;
  bool shares_servers = false;
  bool gains = false;
};

// It sends no message, and every rank comes to the same verdict.
Placement placement_of(MPI_Comm comm, std::span<const uint64_t> world_servers);

size_t count_distinct(std::span<const uint64_t> servers);

}  // namespace sumbox::mpi
