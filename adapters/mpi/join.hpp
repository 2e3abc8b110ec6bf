// Gets a communicator its group on the box.
#pragma once

#include <mpi.h>

#include "job.hpp"
#include "placement.hpp"
#include "pool.hpp"

namespace sumbox::mpi {

struct Joined {
  Lease group;           // null if the communicator is to use MPI
  bool is_full = false;  // some rank has all the groups that it may keep
};

// Collective, and all ranks get the same answer or the same JoinError. Past the limit there is a
// group only under force, and it is to be given back after one call.
Joined join_together(const Job& job, MPI_Comm comm, const Placement& placement);

// For MPI_COMM_WORLD, the only communicator that the ranks can name to the box without a message.
// It returns at once. No call is there to report a failure to all ranks, so that ends the job.
Lease join_world_in_background(const Job& job, const Placement& placement);

}  // namespace sumbox::mpi
