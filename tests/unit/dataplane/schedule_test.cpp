#include "dataplane/runtime/schedule.hpp"

#include <doctest/doctest.h>

#include <random>
#include <vector>

namespace sumbox {
namespace {

// A box whose lanes want given shares of a core, and get less where their core is full.
struct ModelBox {
  explicit ModelBox(size_t lanes) : schedule{Placement::spread(lanes)} {}

  std::vector<double> core_loads(const std::vector<double>& wanted) const {
    std::vector<double> loads(cores());
    for (size_t lane = 0; lane < wanted.size(); ++lane) loads.at(core_of(lane)) += wanted[lane];
    return loads;
  }

  void run(const std::vector<double>& wanted, Duration duration) {
    for (Duration done{}; done < duration; done += 5ms) {
      const std::vector<double> loads = core_loads(wanted);
      std::vector<Duration> busy(wanted.size());
      for (size_t lane = 0; lane < wanted.size(); ++lane) {
        const double share = wanted[lane] / std::max(loads[core_of(lane)], 1.0);
        busy[lane] = std::chrono::duration_cast<Duration>(share * 5ms);
      }
      const Placement before = schedule.placement;
      schedule = review(schedule, busy, 5ms);
      changes += schedule.placement.core_of != before.core_of;
    }
  }
  void run(double each, Duration duration) { run({each, each, each, each}, duration); }

  size_t cores() const { return schedule.placement.cores; }
  size_t core_of(size_t lane) const { return schedule.placement.core_of[lane]; }

  Schedule schedule;
  int changes = 0;
};

TEST_CASE("idle lanes gather on the first core after a second, and not before") {
  ModelBox box(4);
  box.run(0, 995ms);
  CHECK(box.cores() == 4);
  box.run(0, 5ms);
  CHECK(box.cores() == 1);
  CHECK(box.core_of(3) == 0);
}

TEST_CASE("a full core spreads its lanes at the next review, and spare cores are given back") {
  ModelBox box(4);
  box.run(0, 1s);
  box.run(0.24, 5ms);
  CHECK(box.cores() == 4);
  box.run(0.24, 1s);
  CHECK(box.core_loads({1, 1, 1, 1}) == std::vector<double>{2, 2});
}

TEST_CASE("a load between the two thresholds moves nothing, from either side") {
  ModelBox rising(4);
  rising.run(0, 1s);
  rising.run(0.19, 3s);
  CHECK(rising.cores() == 1);

  ModelBox falling(4);
  falling.run(0.2, 1s);
  falling.run(0.13, 3s);
  CHECK(falling.cores() == 2);
}

TEST_CASE("bursts keep the lanes spread through their pauses, and a rare spike does not") {
  ModelBox training(4);
  ModelBox preempted(4);
  for (int step = 0; step < 10; ++step) training.run(0, 270ms), training.run(0.9, 30ms);
  for (int step = 0; step < 3; ++step) preempted.run(0.9, 5ms), preempted.run(0.01, 330ms);
  CHECK(training.changes == 0);
  CHECK(preempted.cores() == 1);
}

TEST_CASE("a heavy lane keeps a core to itself while the light ones share") {
  ModelBox box(6);
  const std::vector<double> wanted = {0.95, 0.01, 0.01, 0.01, 0.01, 0};
  box.run(wanted, 3s);
  CHECK(box.core_loads({1, 1, 1, 1, 1, 1}) == std::vector<double>{1, 5});
  CHECK(box.changes == 1);
}

TEST_CASE("any steady load settles, on cores that have room for it") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 40; ++trial) {
    std::vector<double> wanted(trial == 0 ? kMaxLanes : 1 + random() % 16);
    ModelBox box(wanted.size());
    for (int phase = 0; phase < 2; ++phase) {
      std::uniform_real_distribution<double> share(0, 1.0 / (1 + random() % 8));
      for (double& lane : wanted) lane = share(random);
      box.run(wanted, 2100ms);
      box.changes = 0;
      box.run(wanted, 1100ms);
      CAPTURE(trial);
      CHECK(box.changes == 0);
      for (size_t lane = 0; lane < wanted.size(); ++lane) {
        if (lane < box.cores()) CHECK(box.core_of(lane) == lane);
        if (lane >= box.cores()) CHECK(box.core_loads(wanted)[box.core_of(lane)] <= 0.8);
      }
    }
  }
}

}  // namespace
}  // namespace sumbox
