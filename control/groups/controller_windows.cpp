// The controller's part in windows: it tells lanes and ranks what Lending has decided.
#include "control/groups/controller.hpp"

namespace sumbox {

void Controller::lend(Time now, const TrafficOf& traffic_of) {
  for (const Lending::Change& change : lending_.tick(now, traffic_of)) {
    GroupRecord& group = groups_.at(change.group);
    if (change.is_overdue) {
      end(group, Failure{Status::box_lost, "the box needs back the memory that it lent", false});
    } else {
      send_window(group, change.evicts);
    }
  }
  if (now < next_progress_) return;
  next_progress_ = now + kHeartbeatInterval / 2;
  for (auto& [id, group] : groups_) {
    if (group.state != GroupRecord::State::running) continue;
    if (group.roster.progress() != Roster::Progress{group.told.completed, group.acknowledged})
      send_window(group);
  }
}

// The lanes first, so that they take whatever the ranks send in answer.
void Controller::send_window(GroupRecord& group, bool evicts) {
  const Roster::Progress progress = group.roster.progress();
  const message::Window news{lending_.window_of(group.keys.group), progress.completed};
  group.acknowledged = progress.acknowledged;
  actions_.emplace_back(
      Plan(plan::SetWindow{group.keys.group, news.window, group.acknowledged, evicts}));
  if (std::exchange(group.told, news) != news)
    actions_.emplace_back(action::Send{group.roster.connections(), news});
}

}  // namespace sumbox
