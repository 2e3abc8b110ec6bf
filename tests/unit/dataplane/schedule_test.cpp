#include "dataplane/runtime/schedule.hpp"

#include <doctest/doctest.h>

#include <random>
#include <vector>

#include "dataplane/runtime/patience.hpp"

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

// The share of its gaps that a core spins away, when work and gaps alternate.
double share_spun(Duration work, Duration gap) {
  Time now(1h);
  Patience patience(now);
  Duration spun{};
  for (int i = 0; i < 100; ++i) {
    patience.worked(now, now + work);
    now += work;
    for (const Time next = now + gap; now < next; now += 1us) spun += patience.may_spin(now) * 1us;
  }
  return seconds(spun) / seconds(100 * gap);
}

TEST_CASE("a loaded core spins through its gaps, and a lightly loaded one sleeps") {
  CHECK(share_spun(400us, 50us) == 1);
  CHECK(share_spun(8us, 80us) < 0.03);
  CHECK(share_spun(1s, 1ms) == doctest::Approx(0.1));
}

TEST_CASE("naps grow with the pause, and more slowly while a group may resume") {
  const Time start(1h);
  const Patience patience(start);
  CHECK(patience.nap(start, true) == Patience::kShortestNap);
  CHECK(patience.nap(start + 4ms, true) == 500us);
  CHECK(patience.nap(start + 100ms, true) == 1ms);
  CHECK(patience.nap(start + 100ms, false) == 12500us);
  CHECK(patience.nap(start + 1s, true) == 10ms);
  CHECK(patience.nap(start + 1h, true) == 25ms);
}

}  // namespace
}  // namespace sumbox
