// The MPI calls that this library replaces. Whatever it does not carry goes to their PMPI_ twins.
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <stdexcept>

#include "errors.hpp"
#include "registry.hpp"

namespace sumbox::mpi {
namespace {

static_assert(sizeof(int) == 4 && sizeof(long) == 8);

std::optional<sumbox_type> type_for(MPI_Datatype type) {
  if (type == MPI_FLOAT) return SUMBOX_FLOAT32;
  if (type == MPI_DOUBLE) return SUMBOX_FLOAT64;
  if (type == MPI_INT8_T || type == MPI_SIGNED_CHAR) return SUMBOX_INT8;
  if (type == MPI_UINT8_T || type == MPI_UNSIGNED_CHAR) return SUMBOX_UINT8;
  if (type == MPI_INT32_T || type == MPI_INT) return SUMBOX_INT32;
  if (type == MPI_UINT32_T || type == MPI_UNSIGNED) return SUMBOX_UINT32;
  if (type == MPI_INT64_T || type == MPI_LONG || type == MPI_LONG_LONG) return SUMBOX_INT64;
  if (type == MPI_UINT64_T || type == MPI_UNSIGNED_LONG || type == MPI_UNSIGNED_LONG_LONG) {
    return SUMBOX_UINT64;
  }
  return std::nullopt;
}

std::optional<sumbox_op> op_for(MPI_Op op) {
  if (op == MPI_SUM) return SUMBOX_SUM;
  if (op == MPI_PROD) return SUMBOX_PRODUCT;
  if (op == MPI_MIN) return SUMBOX_MIN;
  if (op == MPI_MAX) return SUMBOX_MAX;
  return std::nullopt;
}

// The kernel reports an error where reading a GPU's memory here would crash.
bool is_host_memory(const void* buffer) {
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{const_cast<void*>(buffer), 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

// Waits for a final status, and keeps MPI moving meanwhile: another rank may have to finish
// receiving from this one before it comes to the collective.
sumbox_status wait_with_progress(sumbox_group* group, sumbox_ticket ticket) {
  constexpr int64_t kProgressIntervalMs = 1;
  // Testing a request that is not complete makes MPI move all its messages. A probe would not, once
  // it has something to report.
  MPI_Request endless = MPI_REQUEST_NULL;
  PMPI_Grequest_start([](void*, MPI_Status*) { return MPI_SUCCESS; },
                      [](void*) { return MPI_SUCCESS; }, [](void*, int) { return MPI_SUCCESS; },
                      nullptr, &endless);
  sumbox_status status = SUMBOX_OK;
  while ((status = sumbox_wait(group, ticket, kProgressIntervalMs)) == SUMBOX_TIMEOUT) {
    int is_complete = 0;
    PMPI_Test(&endless, &is_complete, MPI_STATUS_IGNORE);
  }
  PMPI_Grequest_complete(endless);
  PMPI_Request_free(&endless);
  return status;
}

// The others would wait for ever for a rank that only returned an error.
[[noreturn]] void fail_together(sumbox_group* group, const std::string& cause) {
  sumbox_abort(group, cause.c_str());
  throw std::runtime_error(cause);
}

void run(sumbox_group* group, const sumbox_collective& collective) {
  if (collective.count > 0 &&
      !(is_host_memory(collective.input) && is_host_memory(collective.output))) {
    fail_together(group,
                  "a buffer of MPI_Allreduce is not in host memory: copy it there, or run without "
                  "libsumbox_mpi.so");
  }
  sumbox_ticket ticket = 0;
  if (sumbox_post(group, &collective, &ticket) != SUMBOX_OK ||
      wait_with_progress(group, ticket) != SUMBOX_OK) {
    fail_together(group, sumbox_last_error());
  }
}

// Nothing if the call is left to MPI. That depends only on what MPI requires to be the same on
// every rank, so all decide alike.
std::optional<int> carry(const void* send, void* receive, MPI_Count count, MPI_Datatype mpi_type,
                         MPI_Op mpi_op, MPI_Comm comm) noexcept {
  const std::optional<sumbox_type> type = type_for(mpi_type);
  const std::optional<sumbox_op> op = op_for(mpi_op);
  if (!type || !op || count < 0 || comm == MPI_COMM_NULL) return std::nullopt;
  try {
    sumbox_group* const group = group_of(comm);
    if (group == nullptr) return std::nullopt;
    run(group, {.struct_size = sizeof(sumbox_collective),
                .input = send == MPI_IN_PLACE ? receive : send,
                .output = receive,
                .count = static_cast<uint64_t>(count),
                .type = *type,
                .op = *op});
    return MPI_SUCCESS;
  } catch (const MpiError& error) {
    return error.code;
  } catch (const std::exception& error) {
    return raise_error(comm, error.what());
  }
}

}  // namespace
}  // namespace sumbox::mpi

using namespace sumbox::mpi;

SUMBOX_API int MPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype,
                             MPI_Op op, MPI_Comm comm) {
  const std::optional<int> code = carry(sendbuf, recvbuf, count, datatype, op, comm);
  return code ? *code : PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}

#if MPI_VERSION >= 4
SUMBOX_API int MPI_Allreduce_c(const void* sendbuf, void* recvbuf, MPI_Count count,
                               MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
  const std::optional<int> code = carry(sendbuf, recvbuf, count, datatype, op, comm);
  return code ? *code : PMPI_Allreduce_c(sendbuf, recvbuf, count, datatype, op, comm);
}
#endif

SUMBOX_API int MPI_Finalize() {
  const int code = PMPI_Finalize();  // first, since the program's callbacks in it may still reduce
  close_all_groups();
  return code;
}
