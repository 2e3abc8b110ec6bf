#include "placement.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <unordered_set>

#include "errors.hpp"

namespace sumbox::mpi {
namespace {

constexpr int kMostRanks = 1024;
constexpr size_t kWidestBlock = 64;

// None if one of them was started separately, and so was not at the roll call.
std::vector<int> ranks_in_world(MPI_Comm comm, int size) {
  std::vector<int> ranks(size);
  std::vector<int> members(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Group world = MPI_GROUP_NULL;
  check(PMPI_Comm_group(comm, &group));
  check(PMPI_Comm_group(MPI_COMM_WORLD, &world));
  check(PMPI_Group_translate_ranks(group, size, ranks.data(), world, members.data()));
  PMPI_Group_free(&group);
  PMPI_Group_free(&world);
  if (std::ranges::count(members, MPI_UNDEFINED) > 0) members.clear();
  return members;
}

// Each block of a local-first group sends a copy, so a second one on a server undoes the gain.
bool has_one_block_on_each(std::span<const uint64_t> servers) {
  const size_t width = std::ranges::count(servers, servers.front());
  if (!std::has_single_bit(width) || width > kWidestBlock) return false;
  for (size_t rank = 0; rank < servers.size(); ++rank) {
    if (servers[rank] != servers[rank - rank % width]) return false;
  }
  return count_distinct(servers) == (servers.size() + width - 1) / width;
}

}  // namespace

Placement placement_of(MPI_Comm comm, std::span<const uint64_t> world_servers) {
  Placement placement;
  int is_inter = 0;
  int size = 0;
  check(PMPI_Comm_test_inter(comm, &is_inter));
  check(PMPI_Comm_size(comm, &size));
  check(PMPI_Comm_rank(comm, &placement.rank));
  if (is_inter != 0 || size == 1 || size > kMostRanks) return placement;

  placement.members = ranks_in_world(comm, size);
  std::vector<uint64_t> servers;
  servers.reserve(size);
  for (const int member : placement.members) servers.push_back(world_servers[member]);
  const size_t distinct = count_distinct(servers);
  placement.shares_servers = distinct < servers.size();
  placement.gains = distinct >= kFewestServers && has_one_block_on_each(servers);
  return placement;
}

size_t count_distinct(std::span<const uint64_t> servers) {
  return std::unordered_set(servers.begin(), servers.end()).size();
}

}  // namespace sumbox::mpi
