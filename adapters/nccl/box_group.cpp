#include "adapters/nccl/box_group.hpp"

#include <array>
#include <cstdlib>
#include <mutex>
#include <set>

#include "adapters/nccl/errors.hpp"
#include "worker/runtime/error.hpp"

namespace sumbox::nccl {
namespace {

struct OpenGroups {
  const uint64_t generation = fork_generation();
  std::mutex mutex;
  std::set<BoxGroup*> all;
};

OpenGroups& open_groups() {
  static auto* const groups = new OpenGroups;  // NCCL's threads may outlive main
  return *groups;
}

}  // namespace

BoxGroup::BoxGroup(const Settings& settings)
    : group_(settings), rank_(settings.join.rank), rank_timeout_(settings.rank_timeout) {
  group_.join();
  static std::once_flag first;
  std::call_once(first, [] { std::atexit(close_all_at_exit); });
  const std::lock_guard lock(open_groups().mutex);
  open_groups().all.insert(this);
}

BoxGroup::~BoxGroup() {
  const std::lock_guard lock(open_groups().mutex);
  open_groups().all.erase(this);
}

// Many programs never destroy their communicators. Such a rank would count as dead, and fail the
// others, which may still lack their last result.
void BoxGroup::close_all_at_exit() {
  constexpr Duration kExitTimeout = 5s;
  if (open_groups().generation != fork_generation()) return;
  const std::lock_guard lock(open_groups().mutex);
  const Time until = clock_now() + kExitTimeout;
  for (BoxGroup* each : open_groups().all) {
    try {
      if (each->is_idle_) each->group_.close(until);
    } catch (const std::exception&) {
      // It has all its own results.
    }
  }
}

BoxGroup::Rates BoxGroup::agree_on_rates(Rate ring_nic, Time until) {
  constexpr uint64_t kMbit = 1'000'000;
  const uint64_t link = group_.info().link_mbit_per_s * kMbit;
  std::array<uint64_t, 3> rates{link > 0 ? link : Rate::unlimited().bits_per_second, 0,
                                ring_nic.bits_per_second};
  group_.inspect([&](Session& box) { rates[1] += box.handshake().start().capacity_mbit * kMbit; });
  if (rates[1] == 0) rates[1] = Rate::unlimited().bits_per_second;  // it is failing over
  try {
    group_.wait(group_.post({.input = rates.data(),
                             .output = rates.data(),
                             .count = rates.size(),
                             .type = SUMBOX_UINT64,
                             .op = SUMBOX_MIN}),
                until);
  } catch (const WorkerError& error) {
    group_.abort(error.what());  // after a timeout it still has the buffer
    throw;
  }
  return {{rates[0]}, {rates[1]}, {rates[2]}};
}

BoxGroup::Request* BoxGroup::post(std::span<const sumbox_collective> collectives, size_t bytes) {
  is_idle_ = false;
  Request& request = requests_.emplace_back(Request{this, 0, bytes});
  for (const sumbox_collective& collective : collectives) request.ticket = group_.post(collective);
  return &request;
}

bool BoxGroup::finish(const Request* request) {
  if (!group_.try_wait(request->ticket, Time{})) return false;
  requests_.remove_if([&](const Request& each) { return &each == request; });
  is_idle_ = requests_.empty();
  return true;
}

void BoxGroup::abandon_requests() {
  if (requests_.empty()) return;
  group_.abort("NCCL ended its communicator");
  requests_.clear();
}

// As in sumbox_close, a rank that pauses in the last collective is waited for.
void BoxGroup::close() {
  abandon_requests();
  try {
    group_.close(clock_now() + rank_timeout_ + 30s);
  } catch (const WorkerError& error) {
    inform(error.what());  // each of this rank's requests has already had its result or its error
  }
}

}  // namespace sumbox::nccl
