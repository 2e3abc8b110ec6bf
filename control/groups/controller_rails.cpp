// The controller's part in rails: which port each is on, and the notes that they carry.
#include <algorithm>

#include "control/groups/controller.hpp"

namespace sumbox {
namespace {

constexpr Duration kBalanceInterval = 100ms;

}  // namespace

void Controller::set_link(size_t port, bool is_up) {
  const bool was_up = (ports_down_ >> port & 1) == 0;
  if (was_up == is_up) return;
  ports_down_ ^= uint32_t{1} << port;
  has_rails_changed_ = true;
  actions_.emplace_back(
      action::Log{!is_up, "port " + config_.ports[port].name + (is_up ? " is up" : " is down")});
}

bool Controller::on_rail(GroupRecord& group, uint32_t rank, const message::Rail& rail) {
  const std::span<const RailRecord> rails = group.rails.of(rank);
  const bool is_known = rail.index < rails.size();
  if (is_known && rails[rail.index].state == rail) return true;
  has_rails_changed_ = true;
  return group.rails.update(rank, rail, !group.roster.member(rank)->ready, config_);
}

std::vector<double> Controller::port_rates() const {
  std::vector<double> rates;
  rates.reserve(resources_.ports.size());
  for (const PortCapacity& port : resources_.ports) rates.push_back(known_or_common(port.rate));
  return rates;
}

void Controller::follow_rails(Time now) {
  if (!has_rails_changed_ || now < next_balance_) return;
  has_rails_changed_ = false;
  next_balance_ = now + kBalanceInterval;

  std::vector<double> rates = port_rates();
  std::vector<GroupRecord*> running;
  std::vector<std::vector<RailLoad>> loads;
  for (auto& [id, group] : groups_) {
    if (group.state != GroupRecord::State::running) continue;
    group.rails.share_out(rates);
    rates_.set_rails(id, group.loaded_rails());
    running.push_back(&group);
    loads.push_back(group.rails.loads(std::ranges::max(rates)));
  }
  for (size_t port = 0; port < rates.size(); ++port) {
    if ((ports_down_ >> port & 1) != 0) rates[port] = 0;
  }
  balance_ports(rates, std::vector<std::span<RailLoad>>(loads.begin(), loads.end()));
  for (size_t i = 0; i < running.size(); ++i) {
    for (const auto& [rank, move] : running[i]->rails.adopt(loads[i])) {
      if (const auto connection = running[i]->roster.member(rank)->connection)
        actions_.emplace_back(action::Send{{*connection}, move});
    }
  }
}

// Notes get lost, so each kind is answered with all that the rank needs to know about it.
void Controller::on_note(const Note& note) {
  const auto found = groups_.find(note.group);
  const std::optional<Message> message = decode(note.line);
  if (found == groups_.end() || found->second.state != GroupRecord::State::running || !message)
    return;
  GroupRecord& group = found->second;
  const std::optional<ConnectionId> connection = group.roster.member(note.rank)->connection;
  if (!connection) return;
  if (std::holds_alternative<message::Closed>(*message))  // in place of hanging up
    return remove_member(*connection, "exited without closing the group");
  connections_.find(*connection)->heard = now_;
  group.roster.set_on_notes(note.rank, true);
  if (!on_member_message(group, note.rank, *message)) return;

  if (std::holds_alternative<message::Heartbeat>(*message)) {
    send_note(group, note.rank, group.roster.news_for(note.rank).value_or(group.told));
  } else if (const auto* rail = std::get_if<message::Rail>(&*message)) {
    const uint8_t wanted = group.rails.of(note.rank)[rail->index].wanted_port;
    if (wanted != rail->port) send_note(group, note.rank, message::Move{rail->index, wanted});
  }
}

void Controller::send_note(const GroupRecord& group, uint32_t rank, const Message& message) {
  actions_.emplace_back(
      Plan(Note{group.keys.group, static_cast<uint16_t>(rank), encode_note(message)}));
}

}  // namespace sumbox
