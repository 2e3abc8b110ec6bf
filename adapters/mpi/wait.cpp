#include "wait.hpp"

#include <mpi.h>

namespace sumbox::mpi {
namespace {

constexpr int64_t kProgressIntervalMs = 1;

// Testing a request that is not complete makes MPI move all its messages. A probe would not, once
// it has something to report.
class EndlessRequest {
 public:
  EndlessRequest() {
    PMPI_Grequest_start([](void*, MPI_Status*) { return MPI_SUCCESS; },
                        [](void*) { return MPI_SUCCESS; }, [](void*, int) { return MPI_SUCCESS; },
                        nullptr, &request_);
  }
  EndlessRequest(const EndlessRequest&) = delete;
  ~EndlessRequest() {
    PMPI_Grequest_complete(request_);
    PMPI_Request_free(&request_);
  }

  void test() {
    int is_complete = 0;
    PMPI_Test(&request_, &is_complete, MPI_STATUS_IGNORE);
  }

 private:
  MPI_Request request_ = MPI_REQUEST_NULL;
};

}  // namespace

sumbox_status wait_with_progress(sumbox_group* group, sumbox_ticket ticket) {
  for (EndlessRequest request;; request.test()) {
    const sumbox_status status = sumbox_wait(group, ticket, kProgressIntervalMs);
    if (status != SUMBOX_TIMEOUT) return status;
  }
}

}  // namespace sumbox::mpi
