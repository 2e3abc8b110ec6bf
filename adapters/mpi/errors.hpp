#pragma once

#include <mpi.h>

#include <string>

namespace sumbox::mpi {

// For one of MPI's own calls, whose error has been through the handler already.
struct MpiError {
  int code;
};

inline void check(int code) {
  if (code != MPI_SUCCESS) throw MpiError{code};
}

// Calls the communicator's error handler with a code that has this text, and returns the code.
int raise_error(MPI_Comm comm, const std::string& text);

// A process prints each text once.
void warn(const std::string& text);

}  // namespace sumbox::mpi
