#pragma once

#include <mpi.h>

#include "sumbox.h"

namespace sumbox::mpi {

// A collective as the program gave it. A broadcast's buffer is both `send` and `receive`.
struct Call {
  sumbox_kind kind = SUMBOX_BARRIER;
  const void* send = nullptr;
  void* receive = nullptr;
  MPI_Count count = 0;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Op op = MPI_OP_NULL;
  int root = 0;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Request* request = nullptr;  // null if the call blocks
};

}  // namespace sumbox::mpi
