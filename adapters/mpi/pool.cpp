#include "pool.hpp"

#include <algorithm>
#include <list>

namespace sumbox::mpi {
namespace {

constexpr ptrdiff_t kMostSpares = 4;

std::mutex pool_mutex;

// The spares are in the order in which they were given back. Never destroyed: a process that exits
// early must not wait for the other ranks.
std::list<PooledGroup>& groups() {
  static auto* const all = new std::list<PooledGroup>;
  return *all;
}

bool is_spare(const PooledGroup& group) { return !group.is_leased; }

// A rank may close a spare alone: the others find out when they next offer it.
void give_back(PooledGroup* group) {
  std::list<PooledGroup> closing;  // after the lock is released, since closing waits for the box
  const std::lock_guard lock(pool_mutex);
  std::list<PooledGroup>& all = groups();
  const auto place = std::ranges::find(all, group, [](const PooledGroup& each) { return &each; });
  group->is_leased = false;
  std::list<PooledGroup>& destination = !group->is_retired && group->is_healthy() ? all : closing;
  destination.splice(destination.end(), all, place);
  if (std::ranges::count_if(all, is_spare) > kMostSpares)
    closing.splice(closing.end(), all, std::ranges::find_if(all, is_spare));
}

}  // namespace

Lease lease_new(int64_t id, const std::vector<int>& members) {
  const std::lock_guard lock(pool_mutex);
  PooledGroup& group = groups().emplace_back();
  group.id = id;
  group.members = members;
  return {&group, give_back};
}

Lease lease_spare(const std::vector<int>& members) {
  const std::lock_guard lock(pool_mutex);
  PooledGroup* best = nullptr;
  for (PooledGroup& group : groups()) {
    const bool fits = is_spare(group) && group.members == members && group.is_healthy();
    if (fits && (best == nullptr || group.id < best->id)) best = &group;
  }
  if (best == nullptr) return nullptr;
  best->is_leased = true;
  return {best, give_back};
}

size_t count_leased() {
  const std::lock_guard lock(pool_mutex);
  return std::ranges::count_if(groups(), &PooledGroup::is_leased);
}

void close_all_groups() {
  const std::lock_guard lock(pool_mutex);
  groups().clear();
}

}  // namespace sumbox::mpi
