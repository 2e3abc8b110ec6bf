#pragma once

#include <mpi.h>

#include <memory>

#include "sumbox.h"

namespace sumbox::mpi {

struct CloseGroup {
  void operator()(sumbox_group* group) const { sumbox_close(group, 0); }
};
using GroupHandle = std::unique_ptr<sumbox_group, CloseGroup>;

// Collective. All ranks get a group, or all get none and are to use MPI, or all throw.
GroupHandle join_together(MPI_Comm comm);

}  // namespace sumbox::mpi
