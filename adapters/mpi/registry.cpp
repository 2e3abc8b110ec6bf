#include "registry.hpp"

#include <map>
#include <mutex>

#include "errors.hpp"
#include "join.hpp"

namespace sumbox::mpi {
namespace {

std::mutex groups_mutex;

// Never destroyed: a process that exits early must not wait for the other ranks.
std::map<void*, GroupHandle>& open_groups() {
  static auto* const groups = new std::map<void*, GroupHandle>;
  return *groups;
}

int on_communicator_freed(MPI_Comm /*comm*/, int /*key*/, void* group, void* /*extra*/) {
  std::unique_lock lock(groups_mutex);
  const auto closing = open_groups().extract(group);
  lock.unlock();  // closing waits for the other ranks
  return MPI_SUCCESS;
}

int attribute_key() {
  static const int key = [] {
    int made = 0;
    // A duplicate is another sequence of collectives, so it does not inherit the group.
    check(PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_communicator_freed, &made, nullptr));
    return made;
  }();
  return key;
}

bool suits_box(MPI_Comm comm) {
  constexpr int kMostRanks = 1024;
  int is_inter = 0;
  int size = 0;
  check(PMPI_Comm_test_inter(comm, &is_inter));
  check(PMPI_Comm_size(comm, &size));
  return is_inter == 0 && size > 1 && size <= kMostRanks;
}

}  // namespace

// MPI forbids two collectives on one communicator at once, so no two threads make the same group.
sumbox_group* group_of(MPI_Comm comm) {
  sumbox_group* group = nullptr;
  int is_known = 0;
  check(PMPI_Comm_get_attr(comm, attribute_key(), &group, &is_known));
  if (is_known != 0) return group;

  if (GroupHandle handle = suits_box(comm) ? join_together(comm) : nullptr) {
    group = handle.get();
    const std::lock_guard lock(groups_mutex);
    open_groups().emplace(group, std::move(handle));
  }
  check(PMPI_Comm_set_attr(comm, attribute_key(), group));
  return group;
}

void close_all_groups() {
  const std::lock_guard lock(groups_mutex);
  open_groups().clear();
}

}  // namespace sumbox::mpi
