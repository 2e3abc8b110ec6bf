#include "requests.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <span>
#include <utility>

#include "errors.hpp"
#include "native.hpp"

namespace sumbox::mpi {
namespace {

constexpr int64_t kProgressIntervalMs = 1;

std::mutex operations_mutex;
std::atomic<size_t> operations_running = 0;  // while there are none, a wait needs no lock

auto& operations() {  // never destroyed, since MPI may be used from atexit
  static auto* const running = new std::map<MPI_Request, std::unique_ptr<Operation>>;
  return *running;
}

Operation* operation_of(MPI_Request request) {
  const std::lock_guard lock(operations_mutex);
  const auto found = operations().find(request);
  return found == operations().end() ? nullptr : found->second.get();
}

void complete(MPI_Request request) {
  std::unique_lock lock(operations_mutex);
  const auto ended = operations().extract(request);
  --operations_running;
  lock.unlock();  // the end of an operation may close a group
  PMPI_Grequest_complete(request);
}

struct Failure {
  int index = 0;
  int code = MPI_SUCCESS;
  MPI_Comm comm = MPI_COMM_NULL;
};

struct Polled {
  bool has_running = false;
  std::optional<Failure> failure;  // that request is left as it was
};

// Completes those of the requests whose operations have succeeded.
Polled poll(std::span<const MPI_Request> requests, int64_t timeout_ms) {
  Polled polled;
  for (int index = 0; MPI_Request request : requests) {
    if (Operation* const operation = operation_of(request)) {
      const Outcome outcome = operation->wait(std::exchange(timeout_ms, 0));
      if (outcome.failure)
        return {.failure = Failure{index, error_code(*outcome.failure), operation->comm()}};
      if (outcome.has_ended) complete(request);
      polled.has_running |= !outcome.has_ended;
    }
    ++index;
  }
  return polled;
}

// Then this rank must not sleep on the box, since MPI moves only while it is called.
bool has_work_for_mpi(std::span<const MPI_Request> requests) {
  return std::ranges::any_of(requests, [](MPI_Request request) {
    int is_complete = 1;
    if (operation_of(request) == nullptr)
      NATIVE(Request_get_status)(request, &is_complete, MPI_STATUS_IGNORE);
    return is_complete == 0;
  });
}

// MPI would raise a generalized request's error on MPI_COMM_WORLD, so it is raised here instead.
// `describe` fills in the call's results, and gives its return value.
int report(MPI_Request* requests, const Failure& failure, auto describe) {
  complete(requests[failure.index]);
  NATIVE(Wait)(&requests[failure.index], MPI_STATUS_IGNORE);
  const int code = describe(failure);
  PMPI_Comm_call_errhandler(failure.comm, failure.code);
  return code;
}

bool may_be_ours(const MPI_Request* requests, int count) {
  return operations_running > 0 && requests != nullptr && count > 0;
}

int test_with(MPI_Request* requests, int count, auto native_test, auto describe) {
  if (may_be_ours(requests, count)) {
    if (const auto failure = poll({requests, requests + count}, 0).failure)
      return report(requests, *failure, describe);
  }
  return native_test();
}

// For the calls that free no request. A failure comes again at the wait or test that does.
int look_with(const MPI_Request* requests, int count, auto native_look) {
  if (may_be_ours(requests, count)) {
    if (const auto failure = poll({requests, requests + count}, 0).failure) {
      PMPI_Comm_call_errhandler(failure->comm, failure->code);
      return failure->code;
    }
  }
  return native_look();
}

// `native_test` is given a place for whether the wait is over.
int wait_with(MPI_Request* requests, int count, auto native_wait, auto native_test, auto describe) {
  // Among several, one may be complete already.
  for (bool may_sleep = count == 1; may_be_ours(requests, count);) {
    const std::span<const MPI_Request> all(requests, count);
    const Polled polled = poll(all, may_sleep ? kProgressIntervalMs : 0);
    if (polled.failure) return report(requests, *polled.failure, describe);
    if (!polled.has_running) break;
    int is_over = 0;
    if (const int code = native_test(is_over); code != MPI_SUCCESS || is_over != 0) return code;
    may_sleep = !has_work_for_mpi(all);
  }
  return native_wait();
}

// How each family of calls describes a failure.

auto as_one(int* index, int* flag) {
  return [=](const Failure& failure) {
    if (index != nullptr) *index = failure.index;
    if (flag != nullptr) *flag = 1;
    return failure.code;
  };
}

auto as_some(int* outcount, int* indices, MPI_Status* statuses) {
  return [=](const Failure& failure) {
    *outcount = 1;
    indices[0] = failure.index;
    if (statuses != MPI_STATUSES_IGNORE) statuses[0].MPI_ERROR = failure.code;
    return MPI_ERR_IN_STATUS;
  };
}

auto as_all(const MPI_Request* requests, int count, int* flag, MPI_Status* statuses) {
  return [=](const Failure& failure) {
    const auto is_null = [](MPI_Request request) { return request == MPI_REQUEST_NULL; };
    if (flag != nullptr) *flag = std::all_of(requests, requests + count, is_null) ? 1 : 0;
    if (statuses == MPI_STATUSES_IGNORE) return MPI_ERR_IN_STATUS;
    for (int i = 0; i < count; ++i)
      statuses[i].MPI_ERROR = is_null(requests[i]) ? MPI_SUCCESS : MPI_ERR_PENDING;
    statuses[failure.index].MPI_ERROR = failure.code;
    return MPI_ERR_IN_STATUS;
  };
}

int give_empty_status(void* /*state*/, MPI_Status* status) {
  status->MPI_SOURCE = MPI_ANY_SOURCE;
  status->MPI_TAG = MPI_ANY_TAG;
  PMPI_Status_set_cancelled(status, 0);
  return PMPI_Status_set_elements(status, MPI_BYTE, 0);
}

}  // namespace

MPI_Request request_for(std::unique_ptr<Operation> operation) {
  MPI_Request request = MPI_REQUEST_NULL;
  // MPI forbids freeing or cancelling a collective's request, so those have nothing to do.
  PMPI_Grequest_start(
      give_empty_status, [](void*) { return MPI_SUCCESS; }, [](void*, int) { return MPI_SUCCESS; },
      nullptr, &request);
  const std::lock_guard lock(operations_mutex);
  operations().emplace(request, std::move(operation));
  ++operations_running;
  return request;
}

int wait_for(MPI_Request* request, MPI_Status* status) {
  return wait_with(
      request, 1, [=] { return NATIVE(Wait)(request, status); },
      [=](int& is_over) { return NATIVE(Test)(request, &is_over, status); },
      as_one(nullptr, nullptr));
}

}  // namespace sumbox::mpi

using namespace sumbox::mpi;

// The two MPIs name these parameters differently.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

SUMBOX_API int MPI_Wait(MPI_Request* request, MPI_Status* status) {
  return wait_for(request, status);
}
ALSO_REPLACE_PMPI(Wait);

SUMBOX_API int MPI_Waitany(int count, MPI_Request* requests, int* index, MPI_Status* status) {
  return wait_with(
      requests, count, [=] { return NATIVE(Waitany)(count, requests, index, status); },
      [=](int& is_over) { return NATIVE(Testany)(count, requests, index, &is_over, status); },
      as_one(index, nullptr));
}
ALSO_REPLACE_PMPI(Waitany);

SUMBOX_API int MPI_Waitsome(int count, MPI_Request* requests, int* outcount, int* indices,
                            MPI_Status* statuses) {
  return wait_with(
      requests, count,
      [=] { return NATIVE(Waitsome)(count, requests, outcount, indices, statuses); },
      [=](int& is_over) {
        const int code = NATIVE(Testsome)(count, requests, outcount, indices, statuses);
        is_over = code == MPI_SUCCESS && *outcount != 0 ? 1 : 0;
        return code;
      },
      as_some(outcount, indices, statuses));
}
ALSO_REPLACE_PMPI(Waitsome);

SUMBOX_API int MPI_Waitall(int count, MPI_Request* requests, MPI_Status* statuses) {
  return wait_with(
      requests, count, [=] { return NATIVE(Waitall)(count, requests, statuses); },
      [=](int& is_over) { return NATIVE(Testall)(count, requests, &is_over, statuses); },
      as_all(requests, count, nullptr, statuses));
}
ALSO_REPLACE_PMPI(Waitall);

SUMBOX_API int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status) {
  return test_with(
      request, 1, [=] { return NATIVE(Test)(request, flag, status); }, as_one(nullptr, flag));
}
ALSO_REPLACE_PMPI(Test);

SUMBOX_API int MPI_Testany(int count, MPI_Request* requests, int* index, int* flag,
                           MPI_Status* status) {
  return test_with(
      requests, count, [=] { return NATIVE(Testany)(count, requests, index, flag, status); },
      as_one(index, flag));
}
ALSO_REPLACE_PMPI(Testany);

SUMBOX_API int MPI_Testsome(int count, MPI_Request* requests, int* outcount, int* indices,
                            MPI_Status* statuses) {
  return test_with(
      requests, count,
      [=] { return NATIVE(Testsome)(count, requests, outcount, indices, statuses); },
      as_some(outcount, indices, statuses));
}
ALSO_REPLACE_PMPI(Testsome);

SUMBOX_API int MPI_Testall(int count, MPI_Request* requests, int* flag, MPI_Status* statuses) {
  return test_with(
      requests, count, [=] { return NATIVE(Testall)(count, requests, flag, statuses); },
      as_all(requests, count, flag, statuses));
}
ALSO_REPLACE_PMPI(Testall);

SUMBOX_API int MPI_Request_get_status(MPI_Request request, int* flag, MPI_Status* status) {
  return look_with(&request, 1, [=] { return NATIVE(Request_get_status)(request, flag, status); });
}
ALSO_REPLACE_PMPI(Request_get_status);

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
// Their array is const in some releases only.
template <class Array>
Array array_of(int (*)(int, Array, int*, MPI_Status*));
using Requests = decltype(array_of(PMPI_Request_get_status_all));

SUMBOX_API int MPI_Request_get_status_any(int count, Requests requests, int* index, int* flag,
                                          MPI_Status* status) {
  return look_with(requests, count, [=] {
    return NATIVE(Request_get_status_any)(count, requests, index, flag, status);
  });
}
ALSO_REPLACE_PMPI(Request_get_status_any);

SUMBOX_API int MPI_Request_get_status_some(int count, Requests requests, int* outcount,
                                           int* indices, MPI_Status* statuses) {
  return look_with(requests, count, [=] {
    return NATIVE(Request_get_status_some)(count, requests, outcount, indices, statuses);
  });
}
ALSO_REPLACE_PMPI(Request_get_status_some);

SUMBOX_API int MPI_Request_get_status_all(int count, Requests requests, int* flag,
                                          MPI_Status* statuses) {
  return look_with(requests, count,
                   [=] { return NATIVE(Request_get_status_all)(count, requests, flag, statuses); });
}
ALSO_REPLACE_PMPI(Request_get_status_all);
#endif

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
