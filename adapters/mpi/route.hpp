// Decides whether a call goes through the box.
//
// The ranks must decide alike, without a message. So the choice rests on what the job agreed at its
// start, on the arguments that MPI requires to match, and on the communicator's earlier
// collectives. It never rests on timing, which would also change a sum's last bits from run to run.
#pragma once

#include <memory>
#include <optional>

#include "call.hpp"
#include "job.hpp"
#include "placement.hpp"
#include "pool.hpp"
#include "tally.hpp"
#include "types.hpp"

namespace sumbox::mpi {

// It hangs on an attribute from the communicator's first large call, and ends when that is freed.
struct Communicator {
  MPI_Comm comm = MPI_COMM_NULL;
  Placement placement;
  Lease group;
  std::optional<LeftFor> stays_with_mpi;
  bool wants_group = false;  // a call that could not block for the join would have used it
};

struct Route {
  std::shared_ptr<Communicator> communicator;
  Lease group;
  Payload payload;
};

// Nothing if the call is left to MPI. A blocking call may join the box here, or throw JoinError.
std::optional<Route> route_of(const Job& job, const Call& call);

}  // namespace sumbox::mpi
