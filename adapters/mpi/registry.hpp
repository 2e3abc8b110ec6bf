// Each communicator's group. It hangs on an attribute, so it ends when the communicator does.
#pragma once

#include <mpi.h>

#include "sumbox.h"

namespace sumbox::mpi {

// Collective the first time. Null if the communicator is left to MPI.
sumbox_group* group_of(MPI_Comm comm);

// For the communicators that were never freed. It makes no MPI call.
void close_all_groups();

}  // namespace sumbox::mpi
