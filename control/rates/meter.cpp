#include "control/rates/meter.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/datagram.hpp"

namespace sumbox {
namespace {

// A group counts as backlogged for a hold time, which grows while it uses more than this of its
// allocation and runs down otherwise. So a long transfer keeps its share through a short stall, and
// a short one loses it as soon as it ends.
constexpr double kKeepingUp = 0.9;
constexpr Duration kLongestDemandHold = 15ms;

constexpr double kNoticeableRate = 0.004;  // of the allocation
constexpr double kNoticeableMix = 0.02;
constexpr uint64_t kChunksForMix = 4;
constexpr Duration kIdleAfter = 100ms;
constexpr Duration kAchievedPeriod = 500ms;

}  // namespace

Meter::Meter(const Shape& shape, Time now)
    : chunk_cost_(shape.ranks * bytes_on_link(kHeaderBytes + shape.chunk_bytes)),
      now_(now),
      achieved_base_{0, now} {}

bool Meter::read(const Traffic& total, Rate allocated, Time now, Demand& demand) {
  if (now <= now_) return false;
  const uint64_t bytes = total.charged_bytes - total_.charged_bytes;
  const Duration period = now - std::exchange(now_, now);
  total_ = total;

  if (const Duration age = now - achieved_base_.at; age >= kAchievedPeriod) {
    achieved_ = {
        static_cast<uint64_t>(8.0 * (total.charged_bytes - achieved_base_.bytes) / seconds(age))};
    achieved_base_ = {total.charged_bytes, now};
  }
  const bool has_new_rate = read_rate(bytes, period, allocated, demand);
  const bool has_new_mix = read_mix(demand.mix);
  return read_activity(allocated, demand.is_active) || has_new_rate || has_new_mix;
}

bool Meter::read_rate(uint64_t bytes, Duration period, Rate allocated, Demand& demand) {
  const auto spent = std::chrono::duration_cast<Duration>(period * kKeepingUp);
  // At a low rate, results come far apart.
  const Duration chunk_time = allocated.time_for(chunk_cost_);
  const Duration most = kLongestDemandHold + 2 * chunk_time;
  const Duration earned = allocated.time_for(bytes);
  const bool was_backlogged = is_backlogged();
  demand_hold_ = std::clamp(demand_hold_ + earned - spent, Duration::zero(), most);
  if (is_backlogged() && !was_backlogged) demand_hold_ += chunk_time;
  if (is_backlogged()) backlogged_for_ += period;

  // More than it has used, or one that is held back by the others' queue would stay so for good.
  const double wanted = is_backlogged() ? kNoLimit : 8.0 * bytes / seconds(period) / kKeepingUp;
  const double noticeable = kNoticeableRate * static_cast<double>(allocated.bits_per_second);
  const double before = demand.bits_per_second;
  if (wanted == before || (wanted > 0 && before > 0 && std::abs(wanted - before) < noticeable)) {
    return false;
  }
  demand.bits_per_second = wanted;
  return true;
}

bool Meter::read_mix(TrafficMix& mix) {
  const uint64_t in = total_.in_bytes - mix_base_.in_bytes;
  const uint64_t out = total_.out_bytes - mix_base_.out_bytes;
  const uint64_t delivered = total_.delivered_bytes - mix_base_.delivered_bytes;
  if (std::max({in, out, delivered}) < kChunksForMix * chunk_cost_) return false;
  mix_base_ = total_;

  const auto charged = static_cast<double>(std::max({in, out, uint64_t{1}}));
  const TrafficMix latest{in / charged, out / charged, delivered / charged};
  const auto differ = [](double a, double b) { return std::abs(a - b) > kNoticeableMix * b; };
  if (!differ(latest.in, mix.in) && !differ(latest.out, mix.out) &&
      !differ(latest.delivered, mix.delivered)) {
    return false;
  }
  mix = latest;
  return true;
}

bool Meter::read_activity(Rate allocated, bool& is_active) {
  // A trickle of small collectives needs no room set aside.
  if (total_.charged_bytes - last_traffic_.bytes >= chunk_cost_) {
    last_traffic_ = {total_.charged_bytes, now_};
  }
  const bool was_active = std::exchange(
      is_active, now_ - last_traffic_.at < kIdleAfter + allocated.time_for(2 * chunk_cost_));
  return is_active != was_active;
}

}  // namespace sumbox
