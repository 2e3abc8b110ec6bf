// The groups of this process. One that is no longer used stays for a while as a spare, so a program
// that keeps making and freeing communicators of the same ranks joins the box only once.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "box_group.hpp"

namespace sumbox::mpi {

struct PooledGroup : BoxGroup {
  int64_t id = 0;  // positive, and the same on all its ranks
  std::vector<int> members;
  bool is_leased = true;
  bool is_retired = false;  // it closes when its lease ends
};

// The group becomes a spare when the last copy goes.
using Lease = std::shared_ptr<PooledGroup>;

// It has not joined yet.
Lease lease_new(int64_t id, const std::vector<int>& members);

// Null if there is none. Ranks that have the same spares take the same one.
Lease lease_spare(const std::vector<int>& members);

size_t count_leased();

// It makes no MPI call, and no lease may be used or end afterwards.
void close_all_groups();

}  // namespace sumbox::mpi
