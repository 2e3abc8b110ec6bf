#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dataplane/lane/lane.hpp"

namespace sumbox {

// The lanes, as the control thread sees them: plans go in, events and counters come out. A
// group is made and freed here, off the packet path.
class Dataplane {
 public:
  // One lane for each engine.
  Dataplane(std::span<const std::unique_ptr<Engine>> engines, size_t ports, BufferPool& pool);

  void apply(const Plan& plan);
  std::optional<Event> poll_event();

  GroupUsage usage(GroupId id, Time now) const;
  Traffic traffic(GroupId id) const;  // cheap enough for every millisecond
  std::map<std::string, uint64_t> drops() const;
  uint64_t failed_batches() const;
  uint64_t buffers_held() const;

  size_t lane_count() const { return lanes_.size(); }
  Lane& lane(size_t index) { return *lanes_[index]; }

 private:
  struct OpenGroup : SharedGroup {
    std::vector<std::unique_ptr<LaneGroup>> parts;  // by lane
    size_t lanes_retired = 0;
    uint64_t window_changes = 0;
  };

  void carry_out(const plan::Open& plan);
  void carry_out(const plan::Start& plan);
  void carry_out(const plan::SetPace& plan);
  void carry_out(const plan::SetWindow& plan);
  void carry_out(const plan::Retire& plan);
  void carry_out(const Note& note);
  static RankReport usage_of_rank(const OpenGroup& group, uint32_t rank);
  void command_all(Lane::Command::Verb verb, const OpenGroup& group);

  BufferPool& pool_;
  std::map<uint32_t, Bucket> ceilings_;  // by tenant; a debt outlasts the groups that ran it up
  std::map<GroupId, OpenGroup> groups_;
  std::vector<std::unique_ptr<Lane>> lanes_;
};

}  // namespace sumbox
