// The controller's part in what an operator does to a job.
#include <algorithm>

#include "control/groups/controller.hpp"

namespace sumbox {
namespace {

bool is_live_part_of(const GroupRecord& group, const std::string& job) {
  return group.state != GroupRecord::State::ending && group.job == job;
}

}  // namespace

std::set<std::string> Controller::tenants_with_job(const std::string& job) const {
  std::set<std::string> tenants;
  for (const auto& [id, group] : groups_) {
    if (is_live_part_of(group, job)) tenants.insert(group.name.tenant);
  }
  return tenants;
}

size_t Controller::kill_job(const std::string& tenant, const std::string& job) {
  size_t killed = 0;
  for (auto& [id, group] : groups_) {
    if (!is_live_part_of(group, job) || group.name.tenant != tenant) continue;
    end(group, Failure{Status::aborted, "the box's operator killed the job", true,
                       Failure::Cause::job_killed});
    ++killed;
  }
  return killed;
}

// A job with no other box is better off here than nowhere, and one that stays may form more groups.
bool Controller::may_join_while_draining(const message::Join& join) const {
  return join.stalled || names_.contains({join.tenant, join.launch, join.key}) ||
         std::ranges::any_of(groups_, [&](const auto& entry) {
           const GroupRecord& group = entry.second;
           return group.roster.is_dealt() && group.state != GroupRecord::State::ending &&
                  group.name.launch == join.launch && group.name.tenant == join.tenant;
         });
}

void Controller::set_draining(bool is_draining) {
  if (std::exchange(is_draining_, is_draining) == is_draining) return;
  for (const auto& [id, group] : groups_) {
    if (group.state != GroupRecord::State::ending)
      actions_.emplace_back(action::Send{group.roster.connections(), message::Drain{is_draining}});
  }
}

}  // namespace sumbox
