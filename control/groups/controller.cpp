#include "control/groups/controller.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sumbox {
namespace {

constexpr Duration kTick = 20ms;
constexpr Duration kTickWhileEnding = 1ms;  // the next job may be waiting for the memory
constexpr Duration kRefusalLogInterval = 100ms;
constexpr Duration kFailedJoinMemory = 10s;

}  // namespace

Controller::Controller(const Config& config, Resources resources, Entropy entropy)
    : config_(config),
      resources_(std::move(resources)),
      entropy_(std::move(entropy)),
      connections_(config, entropy_, actions_),
      admission_(resources_.buffers, resources_.buffer_bytes, resources_.lanes),
      rates_(config, resources_.ports,
             [this](const plan::SetPace& pace) { actions_.emplace_back(Plan(pace)); }),
      counters_{{"bad_messages", 0},  {"groups_closed", 0},
                {"groups_failed", 0}, {"groups_interrupted", 0},
                {"groups_moved", 0},  {"groups_resumed", 0},
                {"joins", 0},         {"refused_connections", 0},
                {"refused_joins", 0}} {}

void Controller::connected(ConnectionId id, Ipv4 address, Time now) {
  set_clock(now);
  if (connections_.is_full()) note_obstacle(connections_.describe_full(), now);
  if (!connections_.open(id, address, now)) ++counters_["refused_connections"];
}

void Controller::receive(ConnectionId id, const std::optional<Message>& message, Time now) {
  set_clock(now);
  ConnectionTable::Connection* connection = connections_.find(id);
  if (connection == nullptr) return silent_ranks_.remove(id);
  connection->heard = now;
  const std::optional<MemberId> member = connection->member;
  if (message && !member && std::holds_alternative<message::Join>(*message)) {
    return on_join(id, std::get<message::Join>(*message), now);
  }
  if (message && !member && std::holds_alternative<message::Why>(*message)) {
    return on_why(id, std::get<message::Why>(*message), now);
  }
  if (member) groups_.at(member->group).roster.set_on_notes(member->rank, false);
  if (message && member && on_member_message(groups_.at(member->group), member->rank, *message))
    return;

  ++counters_["bad_messages"];
  if (member) return remove_member(id, "broke the protocol");
  refuse(
      id,
      {Status::refused, fmt::format("expected a sumbox join of at most {} bytes", kMaxLineToBox)},
      now);
}

void Controller::disconnected(ConnectionId id, bool was_reset) {
  const ConnectionTable::Connection* const connection = connections_.find(id);
  if (connection == nullptr)
    return was_reset ? silent_ranks_.on_reset(id, now_) : silent_ranks_.remove(id);
  // The kernel ends a connection that has long been cut, which then says nothing about the rank.
  if (const auto& member = connection->member;
      member && groups_.at(member->group).roster.member(member->rank)->is_on_notes) {
    return;
  }
  remove_member(id, "died, or exited without closing the group",
                was_reset ? Failure::Cause::rank_reset : Failure::Cause::other);
}

void Controller::on_why(ConnectionId id, const message::Why& why, Time now) {
  const auto tenant = connections_.check(id, why);
  if (const auto* failure = std::get_if<Failure>(&tenant)) return refuse(id, *failure, now);
  connections_.forget(id);
  actions_.emplace_back(action::Explain{id, why});
}

void Controller::on_join(ConnectionId id, const message::Join& join, Time now) {
  const auto tenant = connections_.check(id, join);
  // A pool's jobs ask every second, so this is not logged.
  if (is_draining_ && !std::holds_alternative<Failure>(tenant) && !may_join_while_draining(join)) {
    return connections_.dismiss(
        {id}, Failure{Status::refused,
                      "the box is draining and takes no new jobs: use another, or "
                      "run `sumboxctl drain --cancel` on it"});
  }
  const auto found = std::holds_alternative<Failure>(tenant)
                         ? std::get<Failure>(tenant)
                         : group_for(join, *std::get<const Tenant*>(tenant), now);
  if (const auto* failure = std::get_if<Failure>(&found)) {
    ++counters_["refused_joins"];
    return refuse(id, *failure, now);
  }

  GroupRecord& group = *std::get<GroupRecord*>(found);
  message::Welcome welcome{group.keys.group,
                           group.keys.epoch,
                           group.keys.cookies[join.rank],
                           resources_.lanes,
                           {},
                           connections_.wrap(group.keys.key, id, join)};
  for (size_t index = 0; index < config_.ports.size(); ++index) {
    const PortSettings& port = config_.ports[index];
    const Rate rate = resources_.ports[index].rate;
    welcome.ports.push_back({port.address.address, port.udp_port, port.mtu,
                             group.keys.multicast[index].address, port.dscp,
                             rate.is_unlimited() ? 0 : rate.bits_per_second});
  }
  group.roster.add(join, id, now);
  silent_ranks_.on_join(group.name, join.rank);
  connections_.bind(id, {group.keys.group, join.rank});
  actions_.emplace_back(action::Send{{id}, std::move(welcome)});
  if (is_draining_) actions_.emplace_back(action::Send{{id}, message::Drain{true}});
  if (group.roster.is_gathered())
    actions_.emplace_back(
        action::Send{group.roster.connections(), message::Heartbeat{.gathered = true}});
  ++counters_["joins"];
}

std::variant<GroupRecord*, Failure> Controller::group_for(const message::Join& join,
                                                          const Tenant& tenant, Time now) {
  GroupName name{join.tenant, join.launch, join.key};
  const auto named = names_.find(name);
  if (named == names_.end()) {
    const Admission::Grant grant{&tenant, join.size};
    if (auto refusal = admission_.admit(grant, config_.tenants.size() > 1))
      return Failure{Status::refused, std::move(*refusal)};
    GroupRecord& group = open_group(std::move(name), grant, now);
    group.job = join.job;
    return &group;
  }

  GroupRecord& group = groups_.at(named->second);
  const Roster& roster = group.roster;
  if (join.rank < roster.size() && roster.member(join.rank)) {
    const Roster::Member& holder = *roster.member(join.rank);
    return Failure{
        Status::refused,
        fmt::format("rank {} of job \"{}\" is claimed by both process {} on {} and process "
                    "{} on {}: give each process its own rank, and each job that is started by "
                    "hand its own SUMBOX_JOB",
                    join.rank, join.job, holder.pid, holder.host, join.pid, join.host)};
  }
  if (join.size != roster.size()) {
    Failure failure{
        Status::mismatch,
        fmt::format("ranks disagree about the size of job \"{}\": {} says {} and {} says {}",
                    join.job, roster.name_first_member(), roster.size(),
                    name_rank(join.rank, join.host), join.size)};
    if (group.state == GroupRecord::State::joining) end(group, failure);
    return failure;
  }
  return &group;
}

GroupRecord& Controller::open_group(GroupName name, const Admission::Grant& grant, Time now) {
  do {
    last_id_ = (last_id_ + 1) % kMaxGroups;
  } while (groups_.contains(last_id_));

  const auto secret = [this] { return Secret{entropy_(), entropy_()}; };
  plan::Open keys{
      last_id_, static_cast<uint16_t>(entropy_()), secret(), {secret(), secret(), secret()}};
  std::generate_n(std::back_inserter(keys.cookies), grant.ranks, entropy_);
  for (const PortSettings& port : config_.ports) {
    const bool uses_multicast = port.multicast && grant.ranks > 1;
    keys.multicast.push_back({uses_multicast ? take_multicast_address() : Ipv4{}, port.udp_port});
  }
  actions_.emplace_back(Plan(keys));
  names_[name] = last_id_;
  GroupRecord group{std::move(name),     std::move(keys),      grant,
                    Roster(grant.ranks), RailMap(grant.ranks), now};
  if (auto earlier = failed_joins_.extract(group.name);
      earlier && now - earlier.mapped().at < kFailedJoinMemory) {
    group.roster.follow(std::move(earlier.mapped()), now);
  }
  return groups_.emplace(last_id_, std::move(group)).first->second;
}

// At random, so that a group's own address says nothing of its neighbours', here or on another box.
Ipv4 Controller::take_multicast_address() {
  for (;;) {
    // One of 239.192.0.0/14, the range for use within an organisation.
    const Ipv4 address{0xefc00000 | static_cast<uint32_t>(entropy_() & 0x3ffff)};
    if (multicast_addresses_.insert(address).second) return address;
  }
}

bool Controller::on_member_message(GroupRecord& group, uint32_t rank, const Message& message) {
  if (const auto* heartbeat = std::get_if<message::Heartbeat>(&message)) {
    group.roster.on_heartbeat(rank, *heartbeat, actions_);
    if (heartbeat->busy && group.state == GroupRecord::State::running &&
        lending_.note_busy(group.keys.group, now_))
      rates_.wake(group.keys.group, now_);
    return true;
  }
  if (const auto* rail = std::get_if<message::Rail>(&message)) return on_rail(group, rank, *rail);
  if (const auto* ready = std::get_if<message::Ready>(&message)) {
    const auto is_up = [](const RailRecord& each) { return each.state.up; };
    if (std::ranges::none_of(group.rails.of(rank), is_up) || !group.roster.on_ready(rank, *ready))
      return false;
    if (group.roster.is_all_ready() && !lending_.is_overcommitted()) start(group);
    return true;
  }
  if (const auto* failure = std::get_if<Failure>(&message)) {
    on_failure(group, rank, *failure);
    return true;
  }
  if (group.state != GroupRecord::State::running) return false;
  if (const auto* deal = std::get_if<message::Deal>(&message))
    return deal->is_valid(group.shape.chunk_bytes) && group.roster.on_deal(rank, *deal, actions_);
  if (const auto* replay = std::get_if<message::Replay>(&message))
    return group.roster.on_replay(rank, replay->from, actions_);
  if (const auto* leave = std::get_if<message::Leave>(&message)) {
    // Its ranks may form a new group of that name before all have left this one.
    forget_name(group);
    return group.roster.on_leave(rank, leave->posted, actions_);
  }
  return false;
}

void Controller::on_failure(GroupRecord& group, uint32_t rank, const Failure& failure) {
  // To the others, whatever stopped this rank is the loss of a rank, unless it chose to stop, or
  // lacks a box.
  const bool is_kept = failure.status == Status::aborted || failure.status == Status::box_lost;
  const bool blames_its_path = !failure.final && (failure.status == Status::rank_lost ||
                                                  failure.status == Status::unreachable);
  if (blames_its_path && now_ - starved_at_ < kSilenceLimit)
    return end(group,
               Failure{Status::box_lost, describe_starved(), false, Failure::Cause::box_starved});
  end(group, Failure{is_kept ? failure.status : Status::rank_lost,
                     group.roster.name(rank) + " " + failure.text.substr(0, kMaxReasonBytes),
                     failure.final});
}

void Controller::start(GroupRecord& group) {
  group.start(config_.ports, resources_.lanes, admission_);
  group.rails.share_out(port_rates());
  has_rails_changed_ = true;
  const Shape& shape = group.shape;
  lending_.add(group.keys.group, group.grant, group.job, shape.window);
  const Pace pace = rates_.add({group.keys.group, group.grant.tenant->name, group.job, shape,
                                group.max_in_flight, group.loaded_rails()},
                               now_);
  actions_.emplace_back(
      Plan(plan::Start{group.keys.group, shape, pace, group.rails.paths_by_rank()}));
  const Rate most = std::min(rates_.engine_capacity(), group.grant.tenant->max);
  actions_.emplace_back(
      action::Send{group.roster.connections(), group.start_message(pace, port_rates(), most)});
  const bool resumes = group.roster.is_stalled();
  counters_["groups_resumed"] += resumes ? 1 : 0;
  actions_.emplace_back(action::Log{
      false,
      fmt::format("{} {}: {} ranks, chunks of {} bytes, a window of up to {}", group.label(),
                  resumes ? "resumed" : "started", shape.ranks, shape.chunk_bytes, shape.window)});
}

void Controller::remove_member(ConnectionId id, const std::string& how, Failure::Cause cause) {
  const ConnectionTable::Connection* connection = connections_.find(id);
  if (connection == nullptr) return;
  if (!connection->member) return connections_.dismiss({id}, std::nullopt);

  const auto [group_id, rank] = *connection->member;
  GroupRecord& group = groups_.at(group_id);
  // After a silence or a reset it may still reach another box, so the ranks find out for
  // themselves.
  const Failure failure{Status::rank_lost, group.roster.name(rank) + " " + how,
                        cause == Failure::Cause::other, cause};
  const bool had_finished = group.roster.on_gone(rank);
  if (cause == Failure::Cause::rank_silent && !had_finished) {
    silent_ranks_.add(id, {group.name, rank, group.roster.name(rank), connection->heard,
                           group.roster.member(rank)->rank_timeout, group.roster.nonces()});
    actions_.emplace_back(action::Send{{id}, failure});
    connections_.forget(id);
  } else {
    connections_.dismiss({id}, failure);
  }
  if (!had_finished) {
    end(group, failure);
  } else if (group.roster.connections().empty()) {
    end(group, std::nullopt);
  }
}

void Controller::follow_absentees(Time now) {
  silent_ranks_.forget_old(now);
  for (const auto& [id, absentee] : silent_ranks_.all()) {
    const auto named = names_.find(absentee.group);
    if (named == names_.end()) continue;
    GroupRecord& group = groups_.at(named->second);
    if (group.state != GroupRecord::State::joining) continue;
    if (const auto failure = absentee.verdict(group.roster, now)) end(group, failure);
  }
}

void Controller::end(GroupRecord& group, const std::optional<Failure>& failure) {
  connections_.dismiss(group.roster.connections(), failure);
  if (failure && group.state == GroupRecord::State::running) {
    // A rank's connection may have been cut without either end knowing yet.
    for (uint32_t rank = 0; rank < group.roster.size(); ++rank) send_note(group, rank, *failure);
  }
  has_rails_changed_ = true;
  forget_name(group);
  const bool has_moved = failure && !failure->final && failure->status == Status::box_lost;
  const bool is_waited_for = failure && failure->cause == Failure::Cause::rank_silent;
  if (failure && failure->status != Status::timeout && !has_moved && !is_waited_for &&
      group.state == GroupRecord::State::joining && failed_joins_.size() < kMaxGroups) {
    failed_joins_[group.name] = group.roster.failed_join(*failure, now_);
  }
  admission_.release_tenant(group.grant);
  group.state = GroupRecord::State::ending;
  ++ending_groups_;
  actions_.emplace_back(Plan(plan::Retire{group.keys.group}));
  log_end(group, failure);
  lending_.freeze(group.keys.group);
  rates_.remove(group.keys.group);
}

void Controller::log_end(const GroupRecord& group, const std::optional<Failure>& failure) {
  // Ranks rejoin again and again while they wait for one, and tell the box if they give up.
  if (failure && failure->status == Status::timeout && group.roster.is_rejoin()) return;
  std::string how = failure ? "failed" : "closed";
  if (failure && !failure->final) {
    // The ranks of a first join try again only for one that is silent.
    const bool may_resume = group.roster.is_dealt() || group.roster.is_rejoin() ||
                            failure->cause == Failure::Cause::rank_silent;
    if (may_resume) how = "interrupted";
    if (failure->status == Status::box_lost) how = "moved";
  }
  ++counters_["groups_" + how];
  actions_.emplace_back(
      action::Log{how == "failed" || how == "interrupted",
                  group.label() + " " + how + (failure ? ": " + failure->text : "")});
}

void Controller::forget_name(const GroupRecord& group) {
  const auto named = names_.find(group.name);
  if (named != names_.end() && named->second == group.keys.group) names_.erase(named);
}

void Controller::refuse(ConnectionId id, const Failure& failure, Time now) {
  if (now >= next_refusal_log_) {  // anyone can cause these, so they must not flood the log
    next_refusal_log_ = now + kRefusalLogInterval;
    actions_.emplace_back(action::Log{
        true,
        fmt::format("refused {}: {}", to_string(connections_.find(id)->address), failure.text)});
  }
  connections_.dismiss({id}, failure);
}

void Controller::receive(const Event& event) {
  if (const auto* note = std::get_if<Note>(&event)) return on_note(*note);
  if (const auto* retired = std::get_if<event::Retired>(&event)) {
    const GroupRecord& group = groups_.at(retired->group);
    admission_.release_memory(group.grant);
    lending_.remove(retired->group);
    for (const Endpoint& multicast : group.keys.multicast)
      multicast_addresses_.erase(multicast.address);
    groups_.erase(retired->group);
    --ending_groups_;
    return;
  }
  const auto& [id, ranks, chunks] = std::get<event::Disagreement>(event);
  GroupRecord& group = groups_.at(id);
  if (group.state != GroupRecord::State::running) return;
  end(group,
      Failure{Status::mismatch, fmt::format("ranks disagree: {} posted {}, but {} posted {}",
                                            group.roster.name(ranks[0]), describe(chunks[0]),
                                            group.roster.name(ranks[1]), describe(chunks[1]))});
}

void Controller::reconfigure() {
  connections_.reconfigure();
  rates_.reconfigure();
  for (auto& [id, group] : groups_) group.rails.reconfigure(config_);
  has_rails_changed_ = true;
}

void Controller::tick(Time now, const TrafficOf& traffic_of) {
  set_clock(now);
  last_tick_ = now;
  std::erase_if(failed_joins_,
                [&](const auto& entry) { return now - entry.second.at > kFailedJoinMemory; });
  for (const ConnectionId id : connections_.tick(now)) {
    remove_member(id,
                  fmt::format("has been silent for {} s: its host is down or cut off, or its "
                              "process is stopped",
                              kSilenceLimit / 1s),
                  Failure::Cause::rank_silent);
  }
  follow_absentees(now);
  follow_rails(now);
  lend(now, traffic_of);
  for (auto& [id, group] : groups_) {
    if (group.state != GroupRecord::State::joining) continue;
    if (const auto failure = group.roster.check_join_timeout(now, obstacle_since(group.created))) {
      end(group, failure);
    } else if (group.roster.is_all_ready() && !lending_.is_overcommitted()) {
      start(group);
    }
  }
  rates_.tick(now, traffic_of);
}

Time Controller::deadline() const {
  if (ending_groups_ > 0) return std::min(last_tick_ + kTickWhileEnding, lending_.deadline());
  return connections_.size() > 0
             ? std::min({last_tick_ + kTick, rates_.deadline(), lending_.deadline()})
             : kNever;
}

void Controller::shut_down() {
  const Failure farewell{Status::box_lost,
                         fmt::format("the box at {} is shutting down", to_string(config_.listen)),
                         false};
  for (auto& [id, group] : groups_) {
    if (group.state != GroupRecord::State::ending) end(group, farewell);
  }
  connections_.dismiss_all(farewell);
}

std::vector<uint64_t> Controller::ranks_on_ports() const {
  std::vector<uint64_t> counts(config_.ports.size());
  for (const auto& [id, group] : groups_) {
    if (group.state == GroupRecord::State::ending) continue;
    for (uint32_t rank = 0; rank < group.roster.size(); ++rank) {
      std::set<uint8_t> ports;
      for (const RailRecord& rail : group.rails.of(rank)) {
        if (rail.state.up && ports.insert(rail.state.port).second) ++counts[rail.state.port];
      }
    }
  }
  return counts;
}

Report Controller::report(Time now, const UsageOf& usage_of) const {
  Report report{.status = {.listen = to_string(config_.listen),
                           .lanes = resources_.lanes,
                           .connections = connections_.size(),
                           .groups = groups_.size(),
                           .memory_bytes = admission_.bytes_of(admission_.total()),
                           .memory_reserved_bytes = admission_.bytes_of(buffers_promised()),
                           .counters = counters_,
                           .draining = is_draining_}};
  for (const auto& [id, group] : groups_) {
    report.jobs.push_back(group.report(usage_of(id), config_.ports, admission_, lending_, now));
  }
  rates_.report(report);
  const std::vector<uint64_t> ranks = ranks_on_ports();
  for (size_t i = 0; i < config_.ports.size(); ++i) {
    const PortSettings& port = config_.ports[i];
    report.ports.push_back({.name = port.name,
                            .driver = name_of(port.driver),
                            .device = port.device,
                            .address = to_string(port.address),
                            .mtu = port.mtu,
                            .rate = resources_.ports[i].rate,
                            .ranks = ranks[i]});
  }
  return report;
}

}  // namespace sumbox
