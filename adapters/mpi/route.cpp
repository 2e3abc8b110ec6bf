#include "route.hpp"

#include <atomic>
#include <utility>

#include "errors.hpp"
#include "join.hpp"

namespace sumbox::mpi {
namespace {

using Attribute = std::shared_ptr<Communicator>;

// While there are none, a small call need not look at its communicator.
std::atomic<int> communicators_wanting = 0;

void set_wants_group(Communicator& communicator, bool wants) {
  if (std::exchange(communicator.wants_group, wants) != wants)
    communicators_wanting += wants ? 1 : -1;
}

int on_communicator_freed(MPI_Comm /*comm*/, int /*key*/, void* value, void* /*extra*/) {
  const std::unique_ptr<Attribute> attribute(static_cast<Attribute*>(value));
  set_wants_group(**attribute, false);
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

Attribute find_communicator(MPI_Comm comm) {
  Attribute* attribute = nullptr;
  int is_known = 0;
  check(PMPI_Comm_get_attr(comm, attribute_key(), &attribute, &is_known));
  return is_known != 0 ? *attribute : nullptr;
}

// MPI forbids starting two collectives on one communicator at once, so no two threads race here.
Attribute add_communicator(const Job& job, MPI_Comm comm) {
  auto added = std::make_shared<Communicator>(Communicator{comm, placement_of(comm, job.servers)});
  if (added->placement.members.empty() || !(job.force || added->placement.gains))
    added->stays_with_mpi = LeftFor::placement;
  check(PMPI_Comm_set_attr(comm, attribute_key(), new Attribute(added)));
  return added;
}

Lease join(const Job& job, Communicator& communicator) {
  set_wants_group(communicator, false);
  const auto [group, is_full] = join_together(job, communicator.comm, communicator.placement);
  if (!is_full) communicator.group = group;
  if (!group) communicator.stays_with_mpi = is_full ? LeftFor::limit : LeftFor::fallback;
  return group;
}

// A nonblocking call must return whatever the other ranks are doing, so it cannot agree with them
// on a group, or on falling back. It leaves that to the communicator's next blocking call.
Lease group_for(const Job& job, Communicator& communicator, bool blocks) {
  if (communicator.group || communicator.stays_with_mpi) return communicator.group;
  if (blocks) return join(job, communicator);
  if (communicator.comm == MPI_COMM_WORLD && !job.fallback)
    return communicator.group = join_world_in_background(job, communicator.placement);
  set_wants_group(communicator, true);
  return nullptr;
}

std::optional<Payload> payload_if_large(const Job& job, const Call& call) {
  const bool has_root = call.kind != SUMBOX_ALL_REDUCE;
  if (bytes_of(call) < (has_root ? job.min_rooted_bytes : job.min_all_reduce_bytes))
    return std::nullopt;
  const std::optional<Payload> payload = payload_of(call);
  if (!payload) count_left(LeftFor::type);
  return payload;
}

bool is_badly_placed(const Job& job, const Call& call, const Placement& placement) {
  return call.kind != SUMBOX_ALL_REDUCE && job.rooted_need_own_servers && placement.shares_servers;
}

// MPI reports these itself.
bool is_mistaken(const Call& call, const Placement& placement) {
  if (call.root < 0 || std::cmp_greater_equal(call.root, placement.members.size())) return true;
  const bool only_sends = call.kind == SUMBOX_REDUCE && call.root != placement.rank;
  return (only_sends ? call.send : call.receive) == MPI_IN_PLACE;
}

}  // namespace

std::optional<Route> route_of(const Job& job, const Call& call) {
  if (call.comm == MPI_COMM_NULL) return std::nullopt;
  const bool blocks = call.request == nullptr;
  std::optional<Payload> payload = payload_if_large(job, call);
  if (!payload && !(blocks && communicators_wanting > 0)) return std::nullopt;

  Attribute communicator = find_communicator(call.comm);
  if (payload && !communicator) communicator = add_communicator(job, call.comm);
  if (payload && is_badly_placed(job, call, communicator->placement)) {
    count_left(LeftFor::placement);
    payload.reset();
  }
  if (!payload) {
    if (communicator && communicator->wants_group) join(job, *communicator);
    return std::nullopt;
  }
  if (!communicator->stays_with_mpi && is_mistaken(call, communicator->placement))
    return std::nullopt;
  const Lease group = group_for(job, *communicator, blocks);
  if (!group) {
    count_left(communicator->stays_with_mpi.value_or(LeftFor::join));
    return std::nullopt;
  }
  count_carried(payload->bytes);
  return Route{communicator, group, *payload};
}

}  // namespace sumbox::mpi
