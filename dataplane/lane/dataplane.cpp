#include "dataplane/lane/dataplane.hpp"

namespace sumbox {
namespace {

// A rank that waits asks at least every 100 ms, so older news of late ranks is stale.
constexpr Duration kLateNewsLifetime = 250ms;

}  // namespace

Dataplane::Dataplane(std::span<const std::unique_ptr<Engine>> engines, size_t ports,
                     BufferPool& pool)
    : pool_(pool) {
  for (const std::unique_ptr<Engine>& engine : engines) {
    lanes_.push_back(std::make_unique<Lane>(lanes_.size(), ports, *engine, pool));
  }
}

void Dataplane::apply(const Plan& plan) {
  std::visit([this](const auto& which) { carry_out(which); }, plan);
}

void Dataplane::carry_out(const plan::Open& plan) {
  OpenGroup& group = groups_[plan.group];
  ensure(group.parts.empty(), "a group's id is reused only after it has retired");
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    group.parts.push_back(std::make_unique<LaneGroup>(plan, lane, group));
  }
  command_all(Lane::Command::Verb::open, group);
}

void Dataplane::carry_out(const plan::Start& plan) {
  OpenGroup& group = groups_.at(plan.group);
  group.pacer.set(plan.pace, ceilings_[plan.pace.tenant]);
  SharedWindow& window = group.window.emplace(plan.shape);
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    LaneGroup& part = *group.parts[lane];
    part.aggregator.emplace(plan, lane, part.paths, window, pool_);
  }
  command_all(Lane::Command::Verb::start, group);
}

void Dataplane::carry_out(const plan::SetPace& plan) {
  groups_.at(plan.group).pacer.set(plan.pace, ceilings_[plan.pace.tenant]);
}

void Dataplane::carry_out(const plan::SetWindow& plan) {
  OpenGroup& group = groups_.at(plan.group);
  group.window->size.set(plan.window);
  group.window->acknowledged.set(plan.acknowledged);
  group.window->evictions.add(plan.evicts ? 1 : 0);
  ++group.window_changes;
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    LaneGroup* const part = group.parts[lane].get();
    if (part->window_to_follow.exchange(group.window_changes) == 0)
      lanes_[lane]->command({Lane::Command::Verb::set_window, part});
  }
}

void Dataplane::carry_out(const plan::Retire& plan) {
  command_all(Lane::Command::Verb::retire, groups_.at(plan.group));
}

void Dataplane::carry_out(const Note& note) {
  lanes_.front()->notes().post(note, groups_.at(note.group).parts.front()->epoch);
}

void Dataplane::command_all(Lane::Command::Verb verb, const OpenGroup& group) {
  for (size_t lane = 0; lane < lanes_.size(); ++lane) {
    lanes_[lane]->command({verb, group.parts[lane].get()});
  }
}

std::optional<Event> Dataplane::poll_event() {
  if (std::optional<Note> note = lanes_.front()->notes().take()) return std::move(*note);
  for (const std::unique_ptr<Lane>& lane : lanes_) {
    while (lane->events().front() != nullptr) {
      Event event = lane->events().pop();
      const auto* retired = std::get_if<event::Retired>(&event);
      if (retired == nullptr) return event;
      if (++groups_.at(retired->group).lanes_retired < lanes_.size()) continue;
      groups_.erase(retired->group);
      return event;
    }
  }
  return std::nullopt;
}

GroupUsage Dataplane::usage(GroupId id, Time now) const {
  GroupUsage usage;
  const OpenGroup& group = groups_.at(id);
  usage.multicast_ranks = group.parts.front()->multicast_ranks.get();
  usage.collectives = group.clock.begun();
  usage.streaming = group.clock.under_way(now);
  for (const std::unique_ptr<LaneGroup>& part : group.parts) {
    usage.chunks += part->chunks.get();
    usage.received_bytes += part->received_bytes.get();
    usage.lost_contributions += part->lost_contributions.get();
    usage.resent_results += part->resent_results.get();
    const auto limit = static_cast<uint32_t>(part->in_flight_limit.get());
    if (limit > 0 && (usage.in_flight_limit == 0 || limit < usage.in_flight_limit)) {
      usage.in_flight_limit = limit;
    }
    const Duration late_for = now - part->late_since.load(std::memory_order_relaxed);
    if (now - part->late_told.load(std::memory_order_relaxed) < kLateNewsLifetime &&
        late_for > usage.late_for) {
      usage.late_for = late_for;
      usage.late_ranks = part->late_ranks.get();
    }
  }
  if (group.parts.front()->aggregator) {
    usage.of_rank = [&group](uint32_t rank) { return usage_of_rank(group, rank); };
  }
  return usage;
}

RankReport Dataplane::usage_of_rank(const OpenGroup& group, uint32_t rank) {
  RankReport usage;
  for (const std::unique_ptr<LaneGroup>& part : group.parts) {
    part->aggregator->ledger().add_usage(rank, usage.rails);
    usage.waited_for_seconds += seconds(Duration(part->waited_for_ns[rank].get()));
    usage.late_start_seconds += seconds(Duration(part->late_start_ns[rank].get()));
  }
  return usage;
}

Traffic Dataplane::traffic(GroupId id) const {
  Traffic total;
  const OpenGroup& group = groups_.at(id);
  for (const std::unique_ptr<LaneGroup>& part : group.parts) {
    part->traffic.add_to(total);
    if (part->window_followed != group.window_changes) total.overdraft.reset();
    if (total.overdraft) *total.overdraft += part->overdraft.get();
  }
  return total;
}

std::map<std::string, uint64_t> Dataplane::drops() const {
  std::map<std::string, uint64_t> drops;
  for (size_t cause = 1; cause < kVerdictNames.size(); ++cause) {
    for (const auto& lane : lanes_)
      drops[kVerdictNames[cause]] += lane->drops(static_cast<Verdict>(cause));
  }
  return drops;
}

uint64_t Dataplane::buffers_held() const {
  uint64_t total = 0;
  for (const auto& [id, group] : groups_) {
    for (const auto& part : group.parts) total += part->buffers_held.get();
  }
  return total;
}

uint64_t Dataplane::failed_batches() const {
  uint64_t total = 0;
  for (const auto& lane : lanes_) total += lane->failed_batches();
  return total;
}

}  // namespace sumbox
