// Gives an operation an MPI_Request, and replaces the calls that wait for requests or test them.
//
// The request is a generalized one, so it can share an array with MPI's own. libsumbox's thread
// moves the data whatever the program does, but may not call MPI. So the request is completed by
// the first wait or test that finds its operation ended.
#pragma once

#include <memory>

#include "operation.hpp"

namespace sumbox::mpi {

MPI_Request request_for(std::unique_ptr<Operation> operation);

// As MPI_Wait. MPI keeps moving meanwhile: another rank may have to finish receiving from this one
// before it comes to the collective.
int wait_for(MPI_Request* request, MPI_Status* status);

}  // namespace sumbox::mpi
