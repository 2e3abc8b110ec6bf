// The program's error handler may throw. So no caller of MPI here is noexcept, and none catches
// anything but these two types.
#pragma once

#include <mpi.h>

#include <stdexcept>
#include <string>

namespace sumbox::mpi {

// Every rank of the communicator throws it, with the same text.
struct JoinError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// For one of MPI's own calls, whose error has been through the handler already.
struct MpiError {
  int code;
};

inline void check(int code) {
  if (code != MPI_SUCCESS) throw MpiError{code};
}

// Prints the text, and returns an error code that has it.
int error_code(const std::string& text);

// Calls the communicator's error handler with that code, and returns the code.
int raise_error(MPI_Comm comm, const std::string& text);

// For what no call can return.
[[noreturn]] void abort_job(const std::string& cause);

void say(const std::string& text);

// A process prints each text once.
void warn(const std::string& text);

}  // namespace sumbox::mpi
