#pragma once

#include <cstdint>
#include <vector>

#include "base/units.hpp"

namespace sumbox {

// Splits a rank's chunks among its paths by what each is found to carry. A path that is given more
// than its share builds a longer queue than the others, or loses more, and then its weight falls.
class PathBalancer {
 public:
  struct Hint {
    uint8_t rail;
    double rate;  // to begin with, in any unit
  };

  explicit PathBalancer(const std::vector<Hint>& paths);

  // While no path is usable it uses them all. Says whether this was a change.
  bool set_usable(uint8_t path, bool is_usable);
  bool is_usable(uint8_t path) const { return paths_[path].is_usable || usable_ == 0; }
  bool all_are_down() const { return usable_ == 0; }
  size_t usable() const { return usable_ > 0 ? usable_ : paths_.size(); }

  // It stays on one path for about `batch` chunks, so that the kernel can take them in one piece,
  // and prefers to change between bursts.
  void choose_path(uint32_t batch, bool starts_burst);
  void sent(uint32_t chunks);
  // The path for a single repair or query.
  uint8_t pick();
  uint8_t current() const { return current_; }

  // A round trip that leaves out the time that the box held the chunk.
  void measured(uint8_t path, Duration round_trip, Time now);
  void lost(uint8_t path) { ++paths_[path].losses; }
  // The path leads elsewhere now.
  void forget_delay(uint8_t path) { paths_[path].shortest = Duration::max(); }

 private:
  struct PathState {
    uint8_t rail = 0;
    bool is_usable = true;
    double estimate = 0;  // of its part of the whole; these add up to 1
    double weight = 0;    // the same, corrected to level the queues
    double used = 0;      // chunks over weight: the path that has used least is next
    Duration shortest = Duration::max();
    Duration queue{};
    // In this round.
    Duration round_trips{};
    uint32_t samples = 0;
    uint32_t losses = 0;
  };

  void change_path(uint32_t batch);
  void end_round(Time now);
  void normalise();

  std::vector<PathState> paths_;
  size_t usable_;
  uint8_t current_ = 0;
  uint32_t in_batch_ = UINT32_MAX;
  uint32_t samples_ = 0;
  Time round_end_{};
};

}  // namespace sumbox
