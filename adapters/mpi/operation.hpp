// One call on its way through the box.
#pragma once

#include <cstddef>
#include <memory>

#include "route.hpp"

namespace sumbox::mpi {

// A buffer that libsumbox cannot use as it is, such as a GPU's, is staged through host memory. That
// is each rank's own affair, so ranks may differ in where their buffers are.
class Operation {
 public:
  Operation(const Job& job, const Call& call, const Route& route);

  // Once it has succeeded, the result is in the program's buffer.
  Outcome wait(int64_t timeout_ms);

  // Whose error handler hears of a failure.
  MPI_Comm comm() const;

 private:
  sumbox_collective prepare(const Placement& placement);
  bool is_usable(const void* buffer) const;
  void* scratch();
  enum class Direction { in, out };
  void stage(Direction direction);

  const Call call_;
  const Payload payload_;
  MPI_Comm self_;
  std::weak_ptr<Communicator> communicator_;  // the program may free it before it waits
  Lease group_;
  std::unique_ptr<std::byte[]> scratch_;
  bool stages_result_ = false;
  sumbox_ticket ticket_ = 0;
};

}  // namespace sumbox::mpi
