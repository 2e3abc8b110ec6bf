// The start, the end and the collectives. Whatever the box does not carry goes on to MPI.
#include "errors.hpp"
#include "native.hpp"
#include "requests.hpp"

namespace sumbox::mpi {
namespace {

// Nothing if the call is left to MPI.
std::optional<int> carry(const Call& call) {
  const Job* const job = current_job();
  if (job == nullptr || job->why_all_stay) return std::nullopt;
  MPI_Request request = MPI_REQUEST_NULL;
  try {
    const std::optional<Route> route = route_of(*job, call);
    if (!route) return std::nullopt;
    request = request_for(std::make_unique<Operation>(*job, call, *route));
  } catch (const MpiError& error) {
    return error.code;
  } catch (const JoinError& error) {
    return raise_error(call.comm, error.what());
  }
  if (call.request == nullptr) return wait_for(&request, MPI_STATUS_IGNORE);
  *call.request = request;
  return MPI_SUCCESS;
}

// Each serves for an int count and for an MPI_Count.

int all_reduce(auto native, const void* send, void* receive, auto count, MPI_Datatype type,
               MPI_Op op, MPI_Comm comm) {
  const auto code = carry({SUMBOX_ALL_REDUCE, send, receive, count, type, op, 0, comm});
  return code ? *code : native(send, receive, count, type, op, comm);
}

int start_all_reduce(auto native, const void* send, void* receive, auto count, MPI_Datatype type,
                     MPI_Op op, MPI_Comm comm, MPI_Request* request) {
  const Call call{SUMBOX_ALL_REDUCE, send, receive, count, type, op, 0, comm, request};
  const auto code = request != nullptr ? carry(call) : std::nullopt;
  return code ? *code : native(send, receive, count, type, op, comm, request);
}

int reduce(auto native, const void* send, void* receive, auto count, MPI_Datatype type, MPI_Op op,
           int root, MPI_Comm comm) {
  const auto code = carry({SUMBOX_REDUCE, send, receive, count, type, op, root, comm});
  return code ? *code : native(send, receive, count, type, op, root, comm);
}

int broadcast(auto native, void* buffer, auto count, MPI_Datatype type, int root, MPI_Comm comm) {
  const auto code = carry({SUMBOX_BROADCAST, buffer, buffer, count, type, MPI_OP_NULL, root, comm});
  return code ? *code : native(buffer, count, type, root, comm);
}

int after_init(int code) {
  if (code == MPI_SUCCESS) begin_job();
  return code;
}

}  // namespace
}  // namespace sumbox::mpi

using namespace sumbox::mpi;

SUMBOX_API int MPI_Init(int* argc, char*** argv) { return after_init(NATIVE(Init)(argc, argv)); }
ALSO_REPLACE_PMPI(Init);

SUMBOX_API int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  return after_init(NATIVE(Init_thread)(argc, argv, required, provided));
}
ALSO_REPLACE_PMPI(Init_thread);

SUMBOX_API int MPI_Finalize() {
  const int code =
      NATIVE(Finalize)();  // first, since the program's callbacks in it may still reduce
  close_all_groups();
  if (const Job* const job = current_job(); job != nullptr && job->rank == 0) say(summary(*job));
  end_job();
  return code;
}
ALSO_REPLACE_PMPI(Finalize);

SUMBOX_API int MPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype,
                             MPI_Op op, MPI_Comm comm) {
  return all_reduce(NATIVE(Allreduce), sendbuf, recvbuf, count, datatype, op, comm);
}
ALSO_REPLACE_PMPI(Allreduce);

SUMBOX_API int MPI_Iallreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype,
                              MPI_Op op, MPI_Comm comm, MPI_Request* request) {
  return start_all_reduce(NATIVE(Iallreduce), sendbuf, recvbuf, count, datatype, op, comm, request);
}
ALSO_REPLACE_PMPI(Iallreduce);

SUMBOX_API int MPI_Reduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype,
                          MPI_Op op, int root, MPI_Comm comm) {
  return reduce(NATIVE(Reduce), sendbuf, recvbuf, count, datatype, op, root, comm);
}
ALSO_REPLACE_PMPI(Reduce);

SUMBOX_API int MPI_Bcast(void* buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm) {
  return broadcast(NATIVE(Bcast), buffer, count, datatype, root, comm);
}
ALSO_REPLACE_PMPI(Bcast);

// It is never carried, but it is a chance to join for a communicator's nonblocking calls.
SUMBOX_API int MPI_Barrier(MPI_Comm comm) {
  const auto code = carry({.comm = comm});
  return code ? *code : NATIVE(Barrier)(comm);
}
ALSO_REPLACE_PMPI(Barrier);

#if MPI_VERSION >= 4
SUMBOX_API int MPI_Allreduce_c(const void* sendbuf, void* recvbuf, MPI_Count count,
                               MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
  return all_reduce(NATIVE(Allreduce_c), sendbuf, recvbuf, count, datatype, op, comm);
}
ALSO_REPLACE_PMPI(Allreduce_c);

SUMBOX_API int MPI_Iallreduce_c(const void* sendbuf, void* recvbuf, MPI_Count count,
                                MPI_Datatype datatype, MPI_Op op, MPI_Comm comm,
                                MPI_Request* request) {
  return start_all_reduce(NATIVE(Iallreduce_c), sendbuf, recvbuf, count, datatype, op, comm,
                          request);
}
ALSO_REPLACE_PMPI(Iallreduce_c);

SUMBOX_API int MPI_Reduce_c(const void* sendbuf, void* recvbuf, MPI_Count count,
                            MPI_Datatype datatype, MPI_Op op, int root, MPI_Comm comm) {
  return reduce(NATIVE(Reduce_c), sendbuf, recvbuf, count, datatype, op, root, comm);
}
ALSO_REPLACE_PMPI(Reduce_c);

SUMBOX_API int MPI_Bcast_c(void* buffer, MPI_Count count, MPI_Datatype datatype, int root,
                           MPI_Comm comm) {
  return broadcast(NATIVE(Bcast_c), buffer, count, datatype, root, comm);
}
ALSO_REPLACE_PMPI(Bcast_c);
#endif
